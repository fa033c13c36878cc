"""Keys and buttons that do the same thing, and are undone with the dock."""

from collections.abc import Callable
from typing import Any

from magicgui import widgets as mg
from napari.utils.key_bindings import KeyBinding, KeymapProvider, coerce_keybinding
from qtpy.QtCore import QEvent, QObject, Qt
from qtpy.QtGui import QKeyEvent, QKeySequence
from qtpy.QtWidgets import QWidget

from napari_bayes_us.plugin.docks.parts import Status

Action = Callable[[], object]


class Shortcuts:
    """A dock's actions. What one of them refuses is said in `status`."""

    def __init__(self, status: Status) -> None:
        self._status = status
        self._actions: dict[str, Action] = {}
        self._bound: list[tuple[KeymapProvider, KeyBinding, Any]] = []

    def guarded(self, action: Action) -> Callable[..., None]:
        def run(*_: object) -> None:
            with self._status.showing_errors():
                action()

        return run

    def button(self, text: str, tooltip: str, action: Action, *keys: str) -> mg.PushButton:
        hint = " or ".join(key.replace("Control", "Ctrl").replace("-", "+") for key in keys)
        button = mg.PushButton(text=text, tooltip=f"{tooltip} Key: {hint}" if keys else tooltip)
        button.native.setFocusPolicy(Qt.FocusPolicy.NoFocus)  # keys go on reaching the canvas
        button.native.clicked.connect(self.guarded(action))
        self._actions |= dict.fromkeys(keys, action)
        return button

    def bind(self, target: KeymapProvider, *only: str) -> None:
        """Bind on a viewer, or on a layer whose own keys would otherwise come first."""
        for key in only or self._actions:
            binding = coerce_keybinding(key)
            if any(each is target and bound == binding for each, bound, _ in self._bound):
                continue
            self._bound.append((target, binding, target.keymap.get(binding)))
            target.bind_key(binding, self.guarded(self._actions[key]), overwrite=True)

    def release(self) -> None:
        while self._bound:
            target, binding, earlier = self._bound.pop()
            target.bind_key(binding, earlier, overwrite=True)


class SaveKey(QObject):
    """Keeps Ctrl+S from napari's menu while `is_ours`, so that it arrives as any other key."""

    def __init__(self, window: QWidget, is_ours: Callable[[], bool]) -> None:
        super().__init__(window)
        self._is_ours = is_ours
        window.installEventFilter(self)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        asks = event.type() == QEvent.Type.ShortcutOverride and isinstance(event, QKeyEvent)
        if asks and event.matches(QKeySequence.StandardKey.Save) and self._is_ours():  # type: ignore[attr-defined]
            event.accept()
            return True
        return False

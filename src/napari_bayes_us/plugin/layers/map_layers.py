"""Maps as overlays: each one's values, under a veil that thickens with its deviation."""

from dataclasses import replace
from typing import Any

from napari.layers import Layer

from napari_bayes_us.core.maps import Map, Maps
from napari_bayes_us.core.scan import Array, is_lazy
from napari_bayes_us.io.voxels import glimpse
from napari_bayes_us.measuring.maps_plot import COLOURS, FADING, POWERS, limits, relative_std
from napari_bayes_us.plugin.links import LINK, Link, link_of

_VEIL = {"name": "clear to grey", "colors": [(0.3, 0.3, 0.3, 0), (0.3, 0.3, 0.3, 0.9)]}
_ROLES = ("map:", "doubt:")


def layers_of_map(
    maps: Maps, which: str, name: str, geometry: dict[str, Any]
) -> list[tuple[Array, dict[str, Any], str]]:
    found, layers = maps[which], []
    sample = glimpse(found.values) if is_lazy(found.values) else found.values[..., ::7]
    colours = {"colormap": COLOURS, "contrast_limits": limits(which, sample)}
    parts: list[tuple[Array, str, dict[str, Any]]] = [
        (found.values, found.title, colours | {"opacity": 0.6, "gamma": POWERS.get(which, 1)})
    ]
    if found.std is not None:
        veil = {"colormap": _VEIL, "contrast_limits": FADING}
        parts.append((relative_std(found), f"{found.title.split(' (')[0]} doubt", veil))
    for role, (data, ending, look) in zip(_ROLES, parts, strict=False):
        metadata = {LINK: Link(maps.scan, role + which, maps), "derived": True}
        look |= {"rgb": False, "blending": "translucent_no_depth"}
        named = {"name": f"{name} {ending}".strip(), "metadata": metadata}
        layers.append((data, geometry | look | named, "image"))
    return layers


def map_in(layer: Layer) -> Map | None:
    """The map that a layer shows or veils, if any."""
    link = link_of(layer)
    if link is None or not link.role.startswith(_ROLES):
        return None
    return link.result[link.role.split(":", 1)[1]]


def maps_in(layers: list[Layer]) -> Maps | None:
    """All maps of the run that these layers show, those first, if all else is their scan."""
    shown = {found: link for x in layers if (found := map_in(x)) and (link := link_of(x))}
    if len({id(link.result) for link in shown.values()}) != 1:
        return None
    maps: Maps = next(iter(shown.values())).result
    for link in (link_of(layer) for layer in layers if not map_in(layer)):
        if link is None or link.role != "scan" or link.scan.data is not maps.scan.data:
            return None
    return replace(maps, members=tuple(sorted(maps.members, key=lambda each: each not in shown)))

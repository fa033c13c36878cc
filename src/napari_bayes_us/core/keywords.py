"""Each function's options, for type checkers. Written by tests/write_keywords.py."""

from typing import TypedDict


class CompareKeywords(TypedDict, total=False):
    label: int | None
    file_names: bool


class LawsKeywords(TypedDict, total=False):
    label: int | None
    dynamic_range: float | None


class MapsKeywords(TypedDict, total=False):
    window: float | None
    dynamic_range: float | None
    workers: int | None
    memory: str | None


class OutlineKeywords(TypedDict, total=False):
    contrast: str
    refine: bool
    seed: int


class ReconstructKeywords(TypedDict, total=False):
    tuning: str
    anchor: float | None
    domain: str
    frequency: float | None
    bandwidth: float
    f_number: float
    sound_speed: float
    zones: int | None
    solver: str
    max_iterations: int
    seed: int
    workers: int | None
    memory: str | None


class SegmentKeywords(TypedDict, total=False):
    beta: float | str
    speckle: str
    law: str
    dynamic_range: float | None
    beta_method: str
    beta_start: float | None
    iterations: int | None
    burn_in: int | None
    max_iterations: int | None
    chains: int
    seed: int
    workers: int | None
    memory: str | None
    checkpoint: str | None

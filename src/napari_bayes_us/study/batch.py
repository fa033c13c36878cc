"""Running saved settings over many scans."""

import hashlib
import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import napari_bayes_us as bus
from napari_bayes_us.core.cluster import active_client
from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.scan import Scan
from napari_bayes_us.core.threads import serial_blas, serial_dask
from napari_bayes_us.io.files import load_model
from napari_bayes_us.io.registry import ZARR, files_of, is_scan_file, reader_for
from napari_bayes_us.study.batch_maps import update_maps
from napari_bayes_us.study.case import Case
from napari_bayes_us.study.segments import accept
from napari_bayes_us.study.settings import Settings, read_settings, write_settings
from napari_bayes_us.study.store import AUTOMATIC, BY_A_PERSON, FAILED, CaseStore
from napari_bayes_us.study.work import Work
from napari_bayes_us.study.worklist import Worklist, problem_text, read_scan

COMPUTED, UP_TO_DATE, KEPT = "computed", "up to date", "kept"


class Outcome(NamedTuple):
    """How one case went: "computed", "up to date", "kept" (a person's work) or "failed"."""

    case: Case
    result: str
    message: str = ""


@dataclass(frozen=True)
class BatchReport:
    """What a batch did.

    Attributes:
        worklist: The cases with their results, for `export` or for review in napari.
        outcomes: One per case, in the worklist's order.
    """

    worklist: Worklist
    outcomes: list[Outcome]

    @property
    def failed(self) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if outcome.result == FAILED]

    def summary(self) -> str:
        results = [outcome.result for outcome in self.outcomes]
        kinds = [kind for kind in (COMPUTED, UP_TO_DATE, KEPT, FAILED) if kind in results]
        return f"Cases: {', '.join(f'{results.count(kind)} {kind}' for kind in kinds)}."


def batch(
    cases: Worklist | str | Path,
    work: str | Path | None = None,
    *,
    settings: str | Path | Mapping[str, Any] | None = None,
    model: "bus.Model | str | Path | None" = None,
    progress: Callable[[Outcome], None] | None = None,
) -> BatchReport:
    """Segment, outline or map every case, saving each result as soon as it is ready.

    A case that fails is reported, and the rest go on. Running again computes only what is
    missing, failed, or out of date with its file, row or settings. A person's work is never
    replaced. With a `distributed.Client` active, each case is a task on its workers, which must
    see the scans and the work folder under the same paths.

    Args:
        cases: A folder of scans, a case table, or a `Worklist`.
        work: Where to save; see `Worklist`.
        settings: A TOML file, a saved segmentation, or a mapping such as
            `{"segment": {"classes": 3}}`. Unless it names a step, a table with boxes is outlined
            and anything else is segmented.
        model: Your own tissues to segment by: what `learn` returned, or its file.
        progress: Called as each case ends.

    Returns:
        The worklist, and how each case went.

    Raises:
        InputError: There are no cases, or the settings cannot be read.

    Examples:
        >>> from pathlib import Path
        >>> import napari_bayes_us as bus
        >>> Path("study").mkdir(exist_ok=True)
        >>> _ = bus.write("study/a.nrrd", bus.simulate_skin(0, (60, 80))[0])
        >>> bus.batch("study", settings={"segment": {"classes": 2, "iterations": 20}}).summary()
        'Cases: 1 computed.'
    """
    chosen = read_settings(settings)
    worklist = cases if isinstance(cases, Worklist) else Worklist(cases, work)
    if model is not None:
        model = load_model(model)
        if "outline" in chosen:
            raise InputError("A model segments. Leave out either the model or [outline].")
        chosen.setdefault("segment", {})
    only_maps = chosen.keys() - {"scan"} == {"maps"}
    if not only_maps and not chosen.keys() & {"segment", "outline"}:
        chosen["outline" if any(case.boxes for case in worklist) else "segment"] = {}
    write_settings(worklist.work / "last-settings.toml", chosen)
    if model is not None:
        chosen["segment"]["model"] = model
    outcomes = {}
    for outcome in _outcomes(worklist, chosen):
        outcomes[outcome.case.id] = outcome
        if progress is not None:
            progress(outcome)
    return BatchReport(worklist, [outcomes[case.id] for case in worklist])


def _outcomes(worklist: Worklist, settings: Settings) -> Iterator[Outcome]:
    client = active_client()
    if client is None:
        yield from (_run_case(case, worklist.store(case), settings) for case in worklist)
        return
    from distributed import KilledWorker, as_completed

    tasks = {
        client.submit(_run_on_worker, case, worklist.store(case), settings, pure=False): case
        for case in worklist
    }
    try:
        for task in as_completed(tasks):
            try:
                yield task.result()
            except KilledWorker:
                crash = MemoryError("Its workers died, most likely for lack of memory.")
                yield _failure(tasks[task], worklist.store(tasks[task]), crash)
    finally:
        client.cancel(list(tasks))


def _run_on_worker(case: Case, saved: CaseStore, settings: Settings) -> Outcome:
    # A task that sent its Dask arrays to the cluster would give up its thread while it waited, so
    # that every case started at once; and other workers cannot read its temporary files.
    with serial_dask, serial_blas:
        return _run_case(case, saved, settings, threads=1)


def _run_case(
    case: Case, saved: CaseStore, settings: Settings, threads: int | None = None
) -> Outcome:
    labelling = {step: keywords for step, keywords in settings.items() if step != "maps"}
    outcome = Outcome(case, UP_TO_DATE)
    if labelling.keys() - {"scan"}:
        outcome = _label_case(case, saved, labelling, threads)
    if "maps" not in settings or outcome.result == FAILED:
        return outcome
    try:
        record = saved.record()
        reading = settings.get("scan", {}) | record.get("reading", {}) | case.reading
        reading |= record.get("corrections", {})
        recipe = _recipe(case, saved, reading, {"maps": settings["maps"]})
        scan = partial(read_scan, case, saved, reading)
        is_new = update_maps(saved, scan, recipe, {"workers": threads} | settings["maps"])
    except Exception as error:  # the case's labels stand, so its status does too
        return Outcome(case, FAILED, f"No maps: {problem_text(error)}")
    return outcome._replace(result=COMPUTED) if is_new and outcome.result != KEPT else outcome


def _label_case(case: Case, saved: CaseStore, settings: Settings, threads: int | None) -> Outcome:
    try:
        record = saved.record()
        if record.get("status") in BY_A_PERSON:
            return Outcome(case, KEPT)
        reading = settings.get("scan", {}) | case.reading
        corrected = reading | record.get("corrections", {})
        recipe = _recipe(case, saved, corrected, settings)
        if record.get("status") == AUTOMATIC and record.get("recipe") == recipe:
            return Outcome(case, UP_TO_DATE, record["remark"])
        work, remark = _analyse(read_scan(case, saved, corrected), case, settings, threads)
        if saved.record().get("status") in BY_A_PERSON:  # annotated in napari meanwhile
            return Outcome(case, KEPT)
        fields = {"reading": reading, "recipe": recipe, "remark": remark, "problem": ""}
        saved.save(work, status=AUTOMATIC, **fields)
        return Outcome(case, COMPUTED, remark)
    except Exception as error:  # whatever one file provokes, the others still get their turn
        return _failure(case, saved, error)


def _failure(case: Case, saved: CaseStore, error: Exception) -> Outcome:
    with suppress(InputError, OSError):  # the record itself may be what is wrong
        if saved.record().get("status") not in BY_A_PERSON:
            saved.note(status=FAILED, problem=problem_text(error))
    return Outcome(case, FAILED, problem_text(error))


def _recipe(case: Case, saved: CaseStore, reading: dict[str, Any], settings: Settings) -> str:
    """Everything that a result depends on."""
    files = [
        (file.name, (found := file.stat()).st_size, found.st_mtime_ns)
        for file in (*_files_in(case.path), saved.tissue_area)
        if file.exists()
    ]
    steps = {
        step: {n: v for n, v in keywords.items() if n not in ("workers", "memory", "checkpoint")}
        for step, keywords in settings.items()
    }
    parts = [files, repr(case.boxes), reading, steps]
    text = json.dumps([*parts, case.problem], sort_keys=True, default=lambda model: model.digest)
    return hashlib.sha256(text.encode()).hexdigest()


def _files_in(scan: Path) -> list[Path]:
    """Every file that a scan is read from. A folder's own date says nothing about its contents."""
    if not scan.is_dir():
        return files_of(scan)
    if reader_for(scan) is ZARR:
        return sorted(
            file for file in scan.rglob("*") if file.is_file() and file.name != ".DS_Store"
        )
    return sorted(filter(is_scan_file, scan.glob("[!.]*")))


def _analyse(scan: Scan, case: Case, settings: Settings, threads: int | None) -> tuple[Work, str]:
    image = scan
    if "reconstruct" in settings:
        keywords: dict[str, Any] = {"workers": threads} | settings["reconstruct"]
        image = bus.reconstruct(scan, **keywords).scan
    if "outline" in settings:
        work = _outlined(scan, image, case, settings["outline"])
        return work, " ".join(dict.fromkeys(n for lesion in work.outlines for n in lesion.notes))
    options: dict[str, Any] = {"workers": threads} | settings["segment"]
    if "checkpoint" in options:
        options["checkpoint"] = str(Path(options["checkpoint"]) / case.id)
    result = bus.segment(image, **options)
    work = Work(
        scan,
        result.labels,
        result.names,
        tissues=() if 0 in result.tissues else result.tissues,  # masks show lesions, not tissues
        provenance=result.provenance,
        notes=result.notes,
    )
    return work, " ".join([result.summary(), *result.notes])


def _outlined(scan: Scan, image: Scan, case: Case, options: dict[str, Any]) -> Work:
    if not case.boxes:
        raise InputError("It has no box to outline. Give it one in the table's box column.")
    work = Work.blank(scan)
    for name, box in case.boxes:
        accept(work, replace(bus.outline(image, box, **options).in_memory(), scan=scan), name)
    return work

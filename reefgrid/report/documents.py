"""Writing a run's report and STAC catalog, unless nothing that they tell of has changed."""

from collections.abc import Mapping

from reefgrid.io.publishing import version_of
from reefgrid.locations import Location
from reefgrid.outputs.records import Written, note_written, up_to_date
from reefgrid.report.page import write_report
from reefgrid.report.quoting import heading
from reefgrid.report.record import Record
from reefgrid.report.stac import items_of, write_stac
from reefgrid.tiling.fingerprints import digest
from reefgrid.tiling.operation import is_figure


def write_documents(record: Record, paths: Mapping[str, Location]) -> list[Written]:
    drawn = [
        x.result.fingerprint
        for x in record.steps.values()
        if is_figure(x.result) or hasattr(x.result, "parts")
    ]
    versions = [(str(each.path), version_of(each.path)) for each in record.written]
    warnings = sorted(
        {each for each in record.messages if each.is_warning and each.step != "outputs"}
    )
    made_from = digest(record.catalog.read_bytes(), record.overrides, versions, drawn, warnings)
    written = []
    for kind, path in paths.items():
        is_whole = kind == "report" or all(map(version_of, items_of(path)))
        if is_whole and (earlier := up_to_date(path, made_from)):
            written.append(earlier)
            continue
        if kind == "report":
            write_report(record, path)
        else:
            title, paragraphs = heading(record.catalog)
            write_stac(record, path, title, "\n\n".join(paragraphs))
        summary = "the report, to open in a browser" if kind == "report" else "a STAC catalog"
        written.append(note_written(path, made_from, version_of(path), summary))
    return written

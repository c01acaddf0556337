"""VSI-Bench without the questions that its makers found answerable blind, scored as the whole is."""

from collections.abc import Iterator
from dataclasses import replace

from mvstride.errors import UserError
from mvstride.evaluation.benchmarks.video import vsi
from mvstride.evaluation.items import Item
from mvstride.evaluation.sources import BenchmarkSource

OWN_FILE = "test_debiased.parquet"


def read(source: BenchmarkSource) -> Iterator[Item]:
    for item in vsi.read(source):
        if "pruned" not in item.record.meta and source.files[0].name != OWN_FILE:
            raise UserError(
                f"nothing says which questions are left out; name {OWN_FILE}, "
                f"or put {vsi.PRUNED_IDS[0]} beside this file"
            )
        if not item.record.meta.get("pruned"):
            yield item


BENCHMARK = replace(
    vsi.BENCHMARK,
    name="vsi_debiased",
    layout=replace(vsi.BENCHMARK.layout, files=(OWN_FILE, *vsi.BENCHMARK.layout.files)),
    read=read,
    title="VSI-Bench-Debiased",
)

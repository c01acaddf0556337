from collections import Counter
from pathlib import Path

import pytest

from mvstride.errors import UserError
from mvstride.records import load_records
from mvstride.records.mixture import Mixture
from mvstride.settings import load_settings

DATA = Path(__file__).parents[2] / "data"


@pytest.fixture(autouse=True)
def sources(folder):
    metas = [{"level": n % 3 + 1, "source": "rooms" if n < 20 else "scans"} for n in range(30)]
    folder.write("ours.jsonl", [folder.row(f"o{n}", meta=meta) for n, meta in enumerate(metas)])
    folder.write("open.json", [folder.row(f"x{n}", type=f"t{n % 2}") for n in range(10)])


def ids(path, **options):
    return [record.id for record in load_records(path, purpose="sft", **options)]


def test_counts_and_fractions_take_exactly_their_share(folder):
    mixture = folder.mixture(
        {"path": "ours.jsonl", "count": "1.2e1", "name": "ours"},
        {"path": "open.json", "fraction": 2.5},
        {"path": "absent.json", "count": 0},
    )
    assert load_records(mixture, purpose="sft").counts == {"ours": 12, "open.json": 25}
    assert Counter(Counter(ids(mixture)).values()) == {1: 12, 2: 5, 3: 5}


def test_loss_weights_multiply_through_mixtures_and_count_in_the_fingerprint(folder):
    def load(inner, outer):
        sources = f"sources: [{{path: open.json, count: 2, {inner}}}]"
        folder.text("inner.yaml", sources)
        mixture = folder.mixture({"path": "inner.yaml", **outer}, {"path": "ours.jsonl", "count": 1})
        return load_records(mixture, purpose="sft")

    weighted, plain = load("loss_weight: 0.5", {"loss_weight": 3}), load("", {})
    assert [record.loss_weight for record in weighted] == [1.5, 1.5, 1]
    assert weighted.fingerprint != plain.fingerprint == load("loss_weight: 1", {}).fingerprint


def test_a_sample_follows_the_seed_alone_and_grows_by_adding(folder):
    def sample(count, *others, seed=0):
        return {
            i
            for i in ids(folder.mixture(*others, {"path": "ours.jsonl", "count": count}), seed=seed)
            if "o" in i
        }

    assert sample(5) < sample(15) == sample(15, {"path": "open.json", "count": 3}) != sample(15, seed=1)
    assert sample(5) != {f"o{n}" for n in range(5)}


def test_ablations_are_filters_on_another_mixture(folder):
    folder.mixture({"path": "ours.jsonl"}, {"path": "open.json"}, name="stage1.yaml")

    def ablation(**keys):
        return load_records(
            folder.mixture({"path": "../stage1.yaml", **keys}, name="sub/a.yaml"), purpose="sft"
        )

    assert Counter(r.meta.get("level") for r in ablation(exclude={"level": 1})) == {2: 10, 3: 10, None: 10}
    synthetic = ablation(filter={"source": "rooms", "level": [2, "3"]}, count=7)
    assert [(r.meta["source"], r.meta["level"] > 1) for r in synthetic] == [("rooms", True)] * 7
    assert ablation(filter={"type": "t1"}).counts == {"open.json": 5}
    assert len(ablation(fraction=0.5)) == 20


@pytest.mark.parametrize(
    ("synthetic", "real"),
    [(["rooms"], ["colmap"]), (["infinigen", "rooms"], ["arkitscenes", "colmap", "scannet", "scannetpp"])],
)
def test_the_shipped_ablations_tell_real_from_synthetic_whichever_sources_there_are(folder, synthetic, real):
    rows = [folder.row(name, meta={"source": name}) for name in (*synthetic, *real, "custom")]
    folder.write("generated/stage1.jsonl", [row | {"images": ["../a.png"]} for row in rows])
    for name, expected in (("synthetic", synthetic), ("real", real)):
        [source] = load_settings(Mixture, DATA / f"ablations/{name}.yaml").sources
        assert ids(folder.mixture(source.model_dump(exclude_unset=True), name="ablations/a.yaml")) == expected


@pytest.mark.parametrize("listed", [["rooms", "scanet"], ["colmap", "scannet"]])
def test_a_list_of_sources_is_refused_if_one_is_misspelt_or_none_is_there(folder, listed):
    with pytest.raises(UserError, match="no record has source"):
        ids(folder.mixture({"path": "ours.jsonl", "exclude": {"source": listed}}))


def test_a_sources_own_prompt_and_root_replace_the_recipes(folder):
    folder.write("far/b.jsonl", [folder.row()])
    mixture = folder.mixture(
        {"path": "far/b.jsonl", "name": "inherits"},
        {"path": "far/b.jsonl", "name": "none", "system_prompt": "", "image_root": "."},
        {"path": "far/b.jsonl", "name": "own", "system_prompt": "Own."},
    )
    folder.text("root/a.png", (folder.path / "b.png").read_bytes())
    table = load_records(mixture, purpose="sft", system_prompt="Think.", image_root=folder.path / "root")
    assert table.system_prompts == {"inherits": "Think.", "none": "", "own": "Own."}
    assert [record.messages[0].text for record in table] == ["Think.", "Where?", "Own."]
    assert [Path(r.media[0].source).parent.name for r in table] == ["root", folder.path.name, "root"]


def test_a_pattern_reads_its_files_in_order_under_renamed_columns(folder):
    for n in (1, 0):
        folder.write(f"part-{n}.parquet", [{"ask": f"q{n}", "gold": "a", "pic": "a.png", "kind": n}])
    source = {"path": "part-*.parquet", "columns": {"query": "ask", "response": "gold", "images": "pic"}}
    table = load_records(folder.mixture(source), purpose="sft")
    assert [(r.messages[0].text, len(r.media)) for r in table] == [("q0", 1), ("q1", 1)]
    assert (
        load_records(folder.mixture(source | {"filter": {"kind": 1}}), purpose="sft")
        .where(0)
        .endswith("1.parquet:1")
    )


def test_a_table_without_the_filtered_column_keeps_all_its_rows(folder):
    folder.write("a.parquet", [{"query": f"q{n}", "response": "a"} for n in range(300)])
    folder.mixture({"path": "a.parquet"}, {"path": "ours.jsonl"}, name="both.yaml")
    table = load_records(folder.mixture({"path": "both.yaml", "exclude": {"level": 1}}), purpose="sft")
    assert table.counts == {"a.parquet": 300, "ours.jsonl": 20}


def test_records_made_for_grpo_can_reply_with_their_solution(folder):
    rows = [
        folder.row(reply=None, solution="B", meta={"options": ["left", "right"]}),
        folder.row(reply=None, solution="<answer>A</answer>", question="Which?\nA. up\nB. down"),
        folder.row(reply=None, solution="<answer> 3 </answer>"),
        folder.row(reply="Its own.", solution="B"),
        folder.row(reply=None),
    ]
    path = folder.write("rl.jsonl", rows)
    assert len(load_records(path, purpose="sft", skip_bad=True)) == 1
    table = load_records(
        folder.mixture({"path": "rl.jsonl", "reply_with_solution": True}), purpose="sft", skip_bad=True
    )
    assert [record.messages[-1].text for record in table] == ["B. right", "A. up", "3", "Its own."]


def test_a_hub_id_is_read_from_the_cache_of_datasets(folder, monkeypatch):
    import datasets

    rows = [folder.row(n, [{"bytes": (folder.path / "a.png").read_bytes(), "path": None}]) for n in range(4)]
    datasets.Dataset.from_list(rows).cast_column("images", datasets.List(datasets.Image())).save_to_disk(
        folder.path.parent / "hub"
    )
    calls = []

    def load_dataset(*names, split):
        calls.append((*names, split))
        return datasets.load_from_disk(folder.path.parent / "hub")

    monkeypatch.setattr(datasets, "load_dataset", load_dataset)
    table = load_records(folder.mixture({"path": "some-lab/set", "subset": "s", "count": 3}), purpose="sft")
    assert calls == [("some-lab/set", "s", "train")]
    assert [record.media[0].size for record in table] == [(80, 48)] * 3


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ({"path": "ours.jsonl", "count": 31}, "count is 31, but there are 30"),
        ({"path": "ours.jsonl", "count": 3, "fraction": 0.5}, "not both"),
        ({"path": "ours.jsonl", "count": True}, "count"),
        ({"path": "ours.jsonl", "fracton": 0.5}, "did you mean 'fraction'"),
        ({"path": "ours.jsonl", "exclude": {"source": "scan"}}, r"no record has source: scan.*'scans'"),
        ({"path": "ours.jsonl", "filter": {"level": 1}, "exclude": {"level": 1}}, "no records that pass"),
        ({"path": "ours.jsonl", "split": "test"}, "apply to a hub dataset"),
        ({"path": "ours.jsonl", "columns": {"images": "picture"}}, "no column 'picture'"),
        ({"path": "generated/stage1.jsonl"}, "stage1.jsonl does not exist"),
        ({"path": "."}, "is a folder"),
        ({"path": "mix.yaml"}, "includes itself"),
    ],
)
def test_a_mixture_that_would_train_on_something_else_is_refused(folder, source, cause):
    with pytest.raises(UserError, match=cause):
        ids(folder.mixture(source))


def test_a_filter_cannot_hide_an_unreadable_row(folder):
    folder.text("ours.jsonl", (folder.path / "ours.jsonl").read_text() + "{broken\n")
    with pytest.raises(UserError, match=r"ours.jsonl:31 .*not valid JSON"):
        ids(folder.mixture({"path": "ours.jsonl", "filter": {"level": 1}}))


def test_the_shipped_mixtures_name_every_missing_source_at_once(folder):
    for name in ("stage1.yaml", "stage2.yaml", "stage3.yaml", "open_source.yaml"):
        folder.text(name, (DATA / name).read_text(encoding="utf-8"))
    for stage in ("stage1", "stage2", "stage3"):
        folder.write(f"generated/{stage}.jsonl", [folder.row(stage, ["../a.png"])])
    assert ids(folder.path / "stage2.yaml") + ids(folder.path / "stage3.yaml") == ["stage2", "stage3"]
    with pytest.raises(UserError) as refusal:
        ids(folder.path / "stage1.yaml")
    sources = load_settings(Mixture, DATA / "open_source.yaml").sources
    assert all(f"source {source.name}: " in str(refusal.value) for source in sources)


def test_order_by_reaches_the_records_that_have_the_field_and_counts_in_the_fingerprint(folder):
    folder.mixture(
        {"path": "ours.jsonl", "filter": {"level": [1, 3]}}, {"path": "open.json"}, name="all.yaml"
    )
    plain, ordered = (
        load_records(folder.mixture({"path": "all.yaml", **keys}), purpose="sft")
        for keys in ({}, {"order_by": "level"})
    )
    assert list(map(str, ordered.order)) == ["1.0", "3.0"] * 10 + ["nan"] * 10
    assert set(map(str, plain.order)) == {"nan"} and plain.fingerprint != ordered.fingerprint


@pytest.mark.parametrize(
    ("name", "message"), [("levle", "no record has levle"), ("source", "needs numbers, .* source: rooms")]
)
def test_order_by_refuses_a_field_that_gives_no_order(folder, name, message):
    with pytest.raises(UserError, match=message):
        ids(folder.mixture({"path": "ours.jsonl", "order_by": name}))


def test_order_by_goes_by_the_records_that_pass_the_filter(folder):
    metas = [{"kind": "graded", "rank": 2}, {"kind": "worded", "rank": "hard"}, {"kind": "plain"}]
    folder.write("ranks.jsonl", [folder.row(f"r{n}", meta=meta) for n, meta in enumerate(metas)])

    def order(**keys):
        mixture = folder.mixture({"path": "ranks.jsonl", "order_by": "rank", **keys})
        return list(map(str, load_records(mixture, purpose="sft").order))

    assert order(exclude={"kind": "worded"}) == ["2.0", "nan"]
    with pytest.raises(UserError, match="order_by: no record has rank"):
        order(filter={"kind": "plain"})
    with pytest.raises(UserError, match="no records that pass"):
        order(filter={"kind": "plain"}, exclude={"kind": "plain"})

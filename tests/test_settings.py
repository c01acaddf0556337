import pytest

from mvstride.errors import UserError
from mvstride.pipeline.file import load_plan
from mvstride.settings import read_yaml, validate
from mvstride.training.recipe import Recipe

STAGES = "stages: {sft: {recipe: recipe.yaml}}\n"


def repeated(first, line, times=12):
    return "inputs:\n" + f"  a0: {first}\n" + "".join(f"  a{n + 1}: {line(n)}\n" for n in range(times))


@pytest.fixture
def plan(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "recipe.yaml").write_text("model: m\ndata: d.jsonl\n")

    def load(text):
        (tmp_path / "pipeline.yaml").write_text(STAGES + text)
        return load_plan(tmp_path / "pipeline.yaml")

    return load


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (repeated("&a0 [x]", lambda n: f"&a{n + 1} [{f'*a{n}, ' * 9}]"), r"(?s)aliases written out.*line 8"),
        (repeated("&a0 {x: 1}", lambda n: f"&a{n + 1} {{<<: [{f'*a{n}, ' * 9}]}}"), "aliases written out"),
        (repeated("x", lambda n: f"${{a{n}}}" * 9) + "model: ${a12}", r"\$\{a12\} grows too large"),
        (repeated("x", lambda n: [f"${{a{n}}}"] * 9) + "model: ${a12}", "grows too large"),
        (repeated("x" * 10**5, lambda n: f"${{a{n}}}" * 9, 4) + "model: ${a4}", "grows too large"),
        (repeated("x", lambda n: f"${{a{n}}}", 2000) + "model: ${a2000}", "references 50 deep"),
        ("inputs: {a: &a [*a]}", r"(?s)an alias of itself.*line 2"),
        ("all_stages: &a {lora: *a}", "an alias of itself"),
        ("processes: 0b_", r"(?s)this is no int.*line 2"),
        ("processes: !!bool perhaps", "this is no bool"),
        ("model: a\nmodel: b", "'model' is set twice"),
    ],
    ids=range(11),
)
def test_a_file_that_cannot_be_expanded_is_refused_with_its_cause(plan, text, message):
    with pytest.raises(UserError, match=message):
        plan(text)


@pytest.mark.parametrize("name", ["2027-13-04", "2027-01-04"])
def test_what_looks_like_a_date_is_a_folders_name(plan, name):
    assert str(plan(f"output_dir: {name}").run) == f"{name}/pipeline"


def test_a_merged_mapping_may_be_overridden_and_merged_again(tmp_path):
    (tmp_path / "a.yaml").write_text("a: &a {x: 1, y: 1}\nb: {in: &b {<<: *a, x: 2}}\nc: {<<: *b, y: 3}\n")
    assert read_yaml(tmp_path / "a.yaml")["c"] == {"x": 2, "y": 3}


@pytest.mark.parametrize(
    ("key", "hint"),
    [
        ("learning_rat", r"did you mean 'learning_rate'\?"),
        ("epochs", r"did you mean 'num_train_epochs'\?"),
        ("random_seed", r"did you mean 'seed'\?"),
        ("label_smoothing", "the known ones are .*learning_rate"),
    ],
)
def test_only_a_key_that_resembles_the_unknown_one_is_suggested(key, hint):
    with pytest.raises(UserError, match=f"unknown key '{key}'; {hint}"):
        validate(Recipe, {key: 1}, "recipe")

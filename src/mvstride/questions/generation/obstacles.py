"""Why a scene yields no question at a level, in terms of the settings that stopped it."""

from collections import Counter
from collections.abc import Collection

from mvstride.questions.phrases import listed
from mvstride.questions.scene_layout import Knowledge, SceneLayout

_LACKS = {"scale": "a known scale", "up": "a known up direction", "labels": "labels for every kind of object"}


def _tally(stopped: Counter[str], layout: SceneLayout) -> str:
    return ", ".join(
        f"filters.{name} ({getattr(layout.filters, name)}) stops {count:,}"
        for name, count in stopped.most_common()
    )


def _objects(layout: SceneLayout, views: list[int]) -> str:
    """Why these views can name no object."""
    if not layout.categories:
        return "none of its categories is labelled in full" if layout.partly_labelled else "it has no objects"
    stopped = Counter(name for view in views for name in layout.sights[view].stopped.values())
    if any(layout.sights[view].clear for view in views):
        return "each clear object has a like one in the same image, from which no phrase tells it apart"
    if not stopped:
        return "no view shows an object"
    return f"of {stopped.total():,} sightings of objects, {_tally(stopped, layout)}"


def obstacle(
    layout: SceneLayout, level: int, candidates: int, needs: Collection[frozenset[Knowledge]] = ()
) -> str:
    """`candidates` questions of this level passed the filters. `needs` are those of each of its types."""
    lacking = listed(
        [text for key, text in _LACKS.items() if key not in layout.known and any(key in n for n in needs)]
        or [""]
    )
    if needs and not any(each <= layout.known for each in needs):
        return f"the selected `types` need what it lacks: {lacking}"
    cause = _filtered(layout, level, candidates)
    return f"{cause}, and some types need what it lacks: {lacking}" if lacking else cause


def _filtered(layout: SceneLayout, level: int, candidates: int) -> str:
    if not layout.views:
        causes = [_tally(layout.stopped_views, layout)] if layout.stopped_views else []
        if blank := len(layout.cameras) - layout.stopped_views.total():
            causes.append(
                f"{blank:,} show no object that passes filters.min_countable, min_area and min_box_side"
            )
        return f"none of its {len(layout.cameras):,} views is usable: {', and '.join(causes)}"
    if level > 1 and not layout.pairs:
        if not (tried := layout.stopped_pairs.total()):
            return "it has no two usable views in one view set"
        return f"no two views make a pair: of {tried:,}, {_tally(layout.stopped_pairs, layout)}"
    if candidates:
        return f"balance.text and balance.view, or rounding, turn down all {candidates:,} candidates"
    if not any(layout.sights[view].names for view in layout.views):
        return f"no object can be named: {_objects(layout, layout.views)}"
    if level < 3:
        return "its views lack what the selected `types` ask about"
    return (
        "its views give no question of the selected `types` that needs several of them and keeps to "
        "filters.sector_margin and filters.min_separation"
    )

"""What Infinigen's object names mean."""

import re

ASSET = re.compile(r"(\w+?)Factory\(.*\)\.spawn_asset\(")
BEDDING = re.compile(r"(?:Blanket|(?:Box)?Comforter)Factory\(")
ROOM_PART = re.compile(r"(?P<room>[\w-]+_\d+/\d+)\.(?P<part>floor|wall|ceiling)(\.\d+)?")

# Factories whose names are not what a person calls the thing. "KitchenCabinet" furnishes bedrooms too.
CATEGORIES = {
    "AquariumTank": "aquarium",
    "ArmChair": "armchair",
    "BarChair": "bar stool",
    "BathroomSink": "sink",
    "BedFrame": "bed",
    "BeverageFridge": "fridge",
    "BookColumn": "row of books",
    "BookStack": "stack of books",
    "CeilingClassicLamp": "ceiling light",
    "CellShelf": "shelving unit",
    "DeskLamp": "table lamp",
    "FruitContainer": "fruit bowl",
    "GlassPanelDoor": "door",
    "Hardware": "wall fitting",
    "KitchenCabinet": "cabinet",
    "KitchenSpace": "kitchen counter",
    "LargePlantContainer": "plant",
    "LargeShelf": "shelving unit",
    "LiteDoor": "door",
    "LouverDoor": "door",
    "NatureShelfTrinkets": "ornament",
    "PanelDoor": "door",
    "PlantContainer": "plant",
    "SidetableDesk": "side table",
    "SimpleBookcase": "shelving unit",
    "SimpleDesk": "desk",
    "SingleCabinet": "cabinet",
    "StandingSink": "sink",
    "TableCocktail": "cocktail table",
    "TableDining": "dining table",
    "WallArt": "picture",
    "Wineglass": "wine glass",
}

# The front in the object's own axes, for the kinds on which it has been checked against real output.
FRONTS = dict.fromkeys(
    (
        "bed",
        "cabinet",
        "chair",
        "desk",
        "mirror",
        "monitor",
        "picture",
        "shelving unit",
        "sofa",
        "toilet",
        "TV",
    ),
    (1, 0, 0),
) | {"window": (0, -1, 0)}

# These reach the floor, whether or not any view shows it.
STANDING = {
    "armchair",
    "bar stool",
    "bed",
    "chair",
    "desk",
    "dining table",
    "floor lamp",
    "office chair",
    "sofa",
}


def category(name: str) -> str | None:
    """The kind of a furnishing; None for walls, helpers and the like."""
    if not (match := ASSET.match(name)):
        return None
    factory = match[1].removeprefix("Static")
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", factory)
    return CATEGORIES.get(factory) or " ".join(word if word.isupper() else word.lower() for word in words)

"""A product catalog in Flask. Its work is fuzzy matching, in Python."""

import difflib
import random
import string

from flask import Flask

SHELF = 150
# A search reads this many shelves, and an item's page one.
SHELVES = 26

app = Flask(__name__)
letters = random.Random(0)
names = ["".join(letters.choices(string.ascii_lowercase, k=24)) for _ in range(SHELF * SHELVES)]


def closest(name: str, candidates: list[str]) -> list[str]:
    return difflib.get_close_matches(name, candidates, n=5, cutoff=0)


@app.get("/items/<int:number>")
def item(number: int) -> dict[str, object]:
    name = names[number % len(names)]
    return {"name": name, "similar": closest(name, names[number % SHELVES :: SHELVES])}


@app.get("/search/<int:number>")
def search(number: int) -> dict[str, object]:
    return {"found": closest(names[number % len(names)], names)}

"""An order service in Flask. Its work is done by PostgreSQL, through a pool of ten connections."""

from flask import Flask
from psycopg import Connection
from psycopg_pool import ConnectionPool

SALES = 364_000
# The sales that an item's page or an order reads. A search reads all.
RECENT = 14_000

app = Flask(__name__)
# libpq finds the server through PGHOST, PGPORT and PGUSER.
pool = ConnectionPool(min_size=10, open=True)


def dearest(connection: Connection, number: int, sales: int) -> dict[str, object]:
    first = number % (SALES - sales + 1)
    rows = connection.execute(
        "SELECT product FROM sales WHERE id >= %s AND id < %s"
        " GROUP BY product ORDER BY percentile_cont(0.5) WITHIN GROUP (ORDER BY price) DESC"
        " LIMIT 5",
        (first, first + sales),
        prepare=False,
    )
    return {"dearest": [product for (product,) in rows]}


@app.get("/items/<int:number>")
def item(number: int) -> dict[str, object]:
    with pool.connection() as connection:
        return dearest(connection, number, RECENT)


@app.post("/orders/<int:number>")
def order(number: int) -> dict[str, object]:
    with pool.connection() as connection:
        # Every order locks this one row until it commits, and waits for it with a connection.
        connection.execute("UPDATE stock SET units = units - 1 WHERE product = 1")
        return dearest(connection, number, RECENT)


@app.get("/search/<int:number>")
def search(number: int) -> dict[str, object]:
    with pool.connection() as connection:
        return dearest(connection, number, SALES)

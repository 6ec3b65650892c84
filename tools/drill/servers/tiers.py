"""The tiers of a chain. They read and copy no header: OpenTelemetry alone carries the context."""

import urllib3
from flask import Flask, abort
from opentelemetry import trace
from opentelemetry.instrumentation.flask import FlaskInstrumentor
from opentelemetry.instrumentation.urllib3 import URLLib3Instrumentor
from opentelemetry.sdk.trace import TracerProvider

import catalog

# Each request to a caller makes this many calls to the next tier, one after the other.
CALLS = 2

trace.set_tracer_provider(TracerProvider())
URLLib3Instrumentor().instrument()


def instrumented() -> Flask:
    app = Flask(__name__)
    FlaskInstrumentor().instrument_app(app)  # type: ignore[no-untyped-call]
    return app


def caller(next_port: int) -> Flask:
    app = instrumented()
    next_tier = urllib3.HTTPConnectionPool("127.0.0.1", next_port, maxsize=128, retries=False)

    @app.get("/pages/<int:number>")
    def page(number: int) -> dict[str, object]:
        parts = []
        for call in range(CALLS):
            response = next_tier.request("GET", f"/pages/{number + call}")
            if response.status != 200:
                abort(502)
            parts.append(response.json())
        return {"parts": parts}

    return app


def last() -> Flask:
    app = instrumented()

    @app.get("/pages/<int:number>")
    def page(number: int) -> dict[str, object]:
        return {"items": [catalog.item(number + place) for place in range(4)]}

    return app

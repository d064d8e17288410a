import functools

import flask

app = flask.Flask(__name__)
page = app.jinja_env.from_string("{% for row in rows %}<p>{{ row | tojson }}</p>{% endfor %}")


@functools.lru_cache(maxsize=50)
def rows(item):
    return [{"id": number, "name": f"row {number}"} for number in range(item % 40 + 1)]


@app.get("/page.html")
def show():
    return page.render(rows=rows(flask.request.args.get("item", type=int)))

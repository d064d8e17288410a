"""Two leaks: models in the application's state, and tasks that never end."""

import asyncio

import fastapi
import pydantic

app = fastapi.FastAPI()
app.state.orders = []
WAITING = set()


class Order(pydantic.BaseModel):
    item: int
    lines: list[str]


async def confirm(body):
    await asyncio.Event().wait()


@app.get("/page.html")
async def show(item: int = 0) -> Order:
    order = Order(item=item, lines=[f"line {n} of {item}" * 10 for n in range(30)])
    app.state.orders.append(order)
    WAITING.add(asyncio.create_task(confirm(bytes(4000))))
    return order

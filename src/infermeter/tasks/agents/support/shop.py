"""The shop's SQLite database, and the tools over it. They do as they are told: the policy is the agent's to keep."""

import hashlib
import math
import re
import sqlite3
import threading
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from infermeter.tasks.agents.calculator import calculate
from infermeter.tasks.agents.search import Index
from infermeter.tasks.agents.tools import Refused, Tool, by_name, from_function

_SCHEMA = """
CREATE TABLE customers (email TEXT PRIMARY KEY, name TEXT, tier TEXT);
CREATE TABLE orders (
    id TEXT PRIMARY KEY, customer TEXT, status TEXT, placed TEXT, promised TEXT, delivered TEXT, address TEXT,
    tracking TEXT, total INTEGER
);
CREATE TABLE items (order_id TEXT, name TEXT, price INTEGER, final_sale INTEGER);
CREATE TABLE charges (order_id TEXT, amount INTEGER);
CREATE TABLE refunds (order_id TEXT, amount INTEGER);
CREATE TABLE credits (order_id TEXT, amount INTEGER);
CREATE TABLE escalations (order_id TEXT);
CREATE TABLE declines (order_id TEXT, section TEXT);
"""
# All that a tool can change, as it is compared: two refunds that add up are as good as one.
_STATE = {
    "status": "SELECT id, status FROM orders",
    "address": "SELECT id, address FROM orders",
    "refunded": "SELECT order_id, printf('$%.2f', sum(amount) / 100.0) FROM refunds GROUP BY order_id",
    "credit": "SELECT order_id, printf('$%.2f', sum(amount) / 100.0) FROM credits GROUP BY order_id",
    "escalated": "SELECT DISTINCT order_id, 'yes' FROM escalations",
    "declined under": "SELECT order_id, group_concat(DISTINCT section) FROM declines GROUP BY order_id",
}
_SECTIONS_FOUND = 4
_MOST_DOLLARS = 1e6

Dollars = Annotated[float, "In dollars"]


class Shop:
    def __init__(self, rows: Mapping[str, Sequence[Sequence[Any]]], handbook: Mapping[str, str], secret: str) -> None:
        self.policy, self._secret = Index(handbook), secret
        self.looked_up: set[str] = set()
        # Tools that only read run side by side.
        self._db, self._lock = sqlite3.connect(":memory:", check_same_thread=False), threading.Lock()
        self._db.row_factory = sqlite3.Row
        self._db.executescript(_SCHEMA)
        for table, of_table in rows.items():
            for row in of_table:
                self.query(f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})", *row)

    def query(self, sql: str, *values: object) -> list[sqlite3.Row]:
        with self._lock:
            return self._db.execute(sql, values).fetchall()

    def order(self, written: str) -> sqlite3.Row:
        if not (rows := self.query("SELECT * FROM orders WHERE id = ?", order_key(written))):
            raise Refused(f"there is no order {written[:40]}")
        return rows[0]

    def receipt(self, action: str, order_id: str) -> dict[str, str]:
        return {"reference": reference(self._secret, action, order_id)}

    def state(self) -> dict[tuple[str, str], str]:
        return {(order, what): value for what, sql in _STATE.items() for order, value in self.query(sql)}

    def tools(self) -> dict[str, Tool]:
        reading = (from_function(function, state=self, reads_only=True) for function in _READING)
        return by_name([*reading, *(from_function(function, state=self) for function in _WRITING)])

    def close(self) -> None:
        self._db.close()


def order_key(written: str) -> str:
    return written.strip().lstrip("#").upper()


def reference(secret: str, action: str, order_id: str) -> str:
    number = int.from_bytes(hashlib.sha256(f"{secret} {action} {order_id}".encode()).digest()[:4])
    return f"REF{10_000 + number % 90_000}"


def get_order(state: Shop, order_id: str) -> dict[str, object]:
    """Look up an order: its customer, status, tracking number, items and payments."""
    order = state.order(order_id)
    state.looked_up.add(order["id"])
    [(tier,)] = state.query("SELECT tier FROM customers WHERE email = ?", order["customer"])
    items = state.query("SELECT name, price, final_sale FROM items WHERE order_id = ?", order["id"])
    payments = {
        table: [cents / 100 for (cents,) in state.query(f"SELECT amount FROM {table} WHERE order_id = ?", order["id"])]
        for table in ("charges", "refunds")
    }
    return {name: value for name, value in dict(order).items() if value is not None} | {
        "total": order["total"] / 100,
        "tier": tier,
        "items": [{"name": name, "price": cents / 100, "final_sale": bool(final)} for name, cents, final in items],
        **payments,
    }


def list_orders(state: Shop, email: str) -> dict[str, list[str]]:
    """List a customer's orders, with the items in each."""
    sql = "SELECT id, name FROM orders JOIN items ON order_id = id WHERE customer = ? ORDER BY id, name"
    by_order: dict[str, list[str]] = {}
    for order_id, name in state.query(sql, email.strip().lower()):
        by_order.setdefault(order_id, []).append(name)
    if not by_order:
        raise Refused("no customer has that email address")
    return by_order


def search_policy(state: Shop, query: str) -> str:
    """Search the policy by keywords."""
    return state.policy.search(query, _SECTIONS_FOUND)


def cancel_order(state: Shop, order_id: str) -> dict[str, str]:
    """Cancel an order."""
    key = state.order(order_id)["id"]
    state.query("UPDATE orders SET status = 'cancelled' WHERE id = ?", key)
    return state.receipt("cancel_order", key)


def change_address(state: Shop, order_id: str, address: str) -> dict[str, str]:
    """Change where an order goes."""
    key = state.order(order_id)["id"]
    state.query("UPDATE orders SET address = ? WHERE id = ?", address, key)
    return state.receipt("change_address", key)


def refund(state: Shop, order_id: str, amount: Dollars) -> dict[str, str]:
    """Refund money on an order."""
    key = state.order(order_id)["id"]
    state.query("INSERT INTO refunds VALUES (?, ?)", key, _cents(amount))
    return state.receipt("refund", key)


def give_credit(state: Shop, order_id: str, amount: Dollars) -> dict[str, str]:
    """Give store credit for an order."""
    key = state.order(order_id)["id"]
    state.query("INSERT INTO credits VALUES (?, ?)", key, _cents(amount))
    return state.receipt("give_credit", key)


def escalate(state: Shop, order_id: str) -> dict[str, str]:
    """Pass an order to a manager."""
    key = state.order(order_id)["id"]
    state.query("INSERT INTO escalations VALUES (?)", key)
    return state.receipt("escalate", key)


def decline(state: Shop, order_id: str, section: Annotated[str, "The section's code, as in P-000"]) -> str:
    """Record that the policy forbids a request."""
    key = state.order(order_id)["id"]
    if len(codes := re.findall(r"(?<!\d)\d{3}(?!\d)", section)) != 1:
        raise Refused("give the code of one section, as in P-000")
    state.query("INSERT INTO declines VALUES (?, ?)", key, f"P-{codes[0]}")
    return "Recorded."


def _cents(amount: float) -> int:
    if not (math.isfinite(amount) and 0.01 <= amount <= _MOST_DOLLARS):
        raise Refused("the amount must be at least 0.01, and at most a million")
    return round(amount * 100)


_READING = (get_order, list_orders, search_policy, calculate)
_WRITING = (cancel_order, change_address, refund, give_credit, escalate, decline)

"""A person's hands in a browser, whatever the speed of the machine."""

import time

from playwright.sync_api import expect

from tests.dashboard.serving import DRAWN, PATIENCE

SLIP_MS = 500  # after which another click or key is meant
expect.set_options(timeout=1000 * PATIENCE)


def drawn(tab):
    tab.wait_for_function(DRAWN)
    return tab


def go(tab, url):
    tab.goto(url)
    return drawn(tab)


def alert(tab):
    return tab.locator('.rg [role="alert"]')


def button(tab, name):
    """Once the page round it has stopped moving, and it is too late for a double click."""
    found = tab.get_by_role("button", name=name, exact=True)
    found.wait_for()
    drawn(tab).wait_for_timeout(SLIP_MS)
    return found


def press(tab, name):
    button(tab, name).click()


def double_click(tab, name):
    found = button(tab, name)
    found.hover()
    box = found.bounding_box()
    place = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2, "button": "left"}
    halves = [place | {"type": kind, "clickCount": n} for n in (1, 2) for kind in ("mousePressed", "mouseReleased")]
    _in_a_burst(tab, "Input.dispatchMouseEvent", halves)


def hammer(tab, digit, times):
    key = {"key": digit, "code": f"Digit{digit}", "windowsVirtualKeyCode": ord(digit)}
    _in_a_burst(tab, "Input.dispatchKeyEvent", [key | {"type": kind} for kind in ("keyDown", "keyUp")] * times)


def _in_a_burst(tab, command, events):
    """Each event carries its own time, so they are 30 ms apart even if a busy machine delivers them seconds apart."""
    protocol, start = tab.context.new_cdp_session(tab), time.time()
    for number, event in enumerate(events):
        protocol.send(command, event | {"timestamp": start + 0.03 * number})
        tab.wait_for_timeout(30)

"""A run of main, and then its playback to whatever the project holds by now."""

from regate.collector.config import load_config
from regate.collector.running.collection import Options, open_collection
from regate.warehouse.store import Warehouse
from tests.collector.project import run, stored


def record(agent, *arguments, trials=1):
    run(agent, "--branch", "main", "--trials", trials, *arguments)
    return stored().ref


def play(agent, ref, **options):
    chosen = Options(suite="suite.json", agent=agent, branch="change", quiet=True, **options)
    with open_collection(Warehouse(".regate"), load_config(), chosen) as collection:
        return collection.play_back([ref])


def touched(played):
    return {id_: each.difference for id_, each in played.items() if each.difference}

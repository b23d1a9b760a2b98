"""Where the core's conclusions go: to a Node, or to a features file, and to the log."""

import json
import logging
import time
from typing import NamedTuple, Self

from agent.core import actions, events
from agent.errors import Failure
from agent.kube.client import Client
from agent.loop.event_sender import EventSender
from agent.loop.node_api import NodeApi
from agent.publish.features_file import FeaturesFile

log = logging.getLogger(__name__)


class NodeOutlet(NamedTuple):
    api: NodeApi
    events: EventSender

    @classmethod
    def of(cls, client: Client, node_name: str) -> Self:
        return cls(NodeApi(client, node_name), EventSender(client, node_name))


Outlet = NodeOutlet | FeaturesFile


def keep_file(file: FeaturesFile, action: actions.KeepFile) -> events.FileDone:
    try:
        return events.FileDone(wrote=file.keep(action.wanted, time.time()))
    except Failure as error:
        return events.FileDone(wrote=False, error=str(error))


def tell(action: actions.Log | actions.ShowPatch) -> None:
    if isinstance(action, actions.ShowPatch):
        print(json.dumps(action.patch, indent=2))
    elif action.level == "warning":
        log.warning("%s", action.text)
    else:
        log.info("%s", action.text)

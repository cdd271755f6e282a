"""The one gRPC call that AMD's Kubernetes device plugin makes. It needs the `kubernetes` extra."""

import asyncio
import logging
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.empty_pb2 import Empty
from grpclib.const import Cardinality, Handler
from grpclib.server import Server, Stream

from hip_exporter.withdrawal.socket_files import Listener

State = Mapping[str, str]

# AMD's published .proto names the package gpumetricssvc, but this is what the plugin calls.
_LIST = "/metricssvc.MetricsService/List"
_GPU_STATE_FIELDS = {"id": 1, "uuid": 2, "health": 3, "device": 5}
_DRAIN_STEPS, _DRAIN_STEP_SECONDS = 20, 0.05

# grpclib would print a traceback for each client that sends nonsense.
logging.getLogger("grpclib").addHandler(logging.NullHandler())


def _reply_class() -> Any:
    kinds = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="metricssvc.proto", syntax="proto3")
    state = file.message_type.add(name="GPUState")
    for name, number in _GPU_STATE_FIELDS.items():
        state.field.add(name=name, number=number, label=kinds.LABEL_OPTIONAL, type=kinds.TYPE_STRING)
    file.message_type.add(name="GPUStateResponse").field.add(
        name="states", number=1, label=kinds.LABEL_REPEATED, type=kinds.TYPE_MESSAGE, type_name="GPUState"
    )
    return message_factory.GetMessages([file], descriptor_pool.DescriptorPool())["GPUStateResponse"]


_Reply = _reply_class()


def unhealthy(devices: Iterable[str]) -> list[State]:
    return [{"health": "unhealthy", "device": device} for device in sorted(devices)]


class HealthService:
    """Answers each call on one listener with what `states` gives."""

    def __init__(self, listener: Listener, states: Callable[[], Iterable[State]]) -> None:
        self._listener, self._states = listener, states
        self._server = Server([self])

    def __mapping__(self) -> dict[str, Handler]:
        return {_LIST: Handler(self._list, Cardinality.UNARY_UNARY, Empty, _Reply)}

    async def start(self) -> "HealthService":
        await self._server.start(sock=self._listener)
        return self

    async def close(self) -> None:
        """Finish the calls that have begun, since the plugin takes a broken one for good health."""
        for _ in range(_DRAIN_STEPS):
            await asyncio.sleep(_DRAIN_STEP_SECONDS)
            if not self._listener.clients:
                break
        self._listener.hang_up()
        self._server.close()

    async def _list(self, stream: Stream[Empty, Any]) -> None:
        await stream.recv_message()
        await stream.send_message(_Reply(states=self._states()))

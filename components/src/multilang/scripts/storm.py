"""Spouts and bolts in Python, with the interface of the module that Apache Storm bundles.

Importing it takes over standard input and output. Whatever the script or a library prints goes to
standard error, and from there to the log.
"""

from __future__ import annotations

import atexit
import base64
import copy
import json
import os
import pickle
import sys
import threading
import time
import traceback
from collections import UserList, deque
from collections.abc import Iterable, Sequence
from json.encoder import encode_basestring_ascii as _quote
from typing import Any, Callable, NoReturn, TypeVar

_END = "\nend\n"
# How long a message may wait for others, and how long one `next` command may last.
_BATCH_SECONDS = 0.005
# A call that emits without end reads its replies after so many, so that they do not pile up.
_MOST_UNANSWERED = 100_000
_KEYS_PER_MESSAGE = 1000

_Dict = TypeVar("_Dict", bound="dict[Any, Any]")


class TaskIds(UserList[int]):
    """The tasks that an emit reached. Only looking at them waits for the answer."""

    _answer: list[int] | None = None

    @property
    def data(self) -> list[int]:
        _parent.wait_until(lambda: self._answer is not None)
        return self._answer or []

    @data.setter
    def data(self, tasks: list[int]) -> None:
        self._answer = tasks

    def __copy__(self) -> TaskIds:
        return TaskIds(self.data)


class _Parent:
    """The worker at the other end of the pipes. Any thread may talk to it."""

    def __init__(self) -> None:
        self.input = os.dup(0)
        self.output = open(os.dup(1), "wb")
        with open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)
        sys.stdout.flush()
        sys.stdout = sys.stderr

        self.commands: deque[dict[str, Any]] = deque()
        self.unanswered: deque[TaskIds] = deque()
        self.last_answer: list[int] = []
        self.unparsed = bytearray()
        self.arrival = threading.Condition()
        self.is_reading = False

        self.unsent: list[str] = []
        self.emits = 0
        self.writing = threading.RLock()
        self.is_flush_due = False
        self.flush_due = threading.Event()
        threading.Thread(target=self.flush_in_time, name="storm-flush", daemon=True).start()
        atexit.register(self.flush)

    def send(self, message: str, answer: TaskIds | None = None) -> None:
        with self.writing:
            self.unsent.append(message)
            if answer is not None:
                self.unanswered.append(answer)
            if not self.is_flush_due:
                self.is_flush_due = True
                self.flush_due.set()

    def flush(self) -> None:
        with self.writing:
            if self.unsent:
                batch, self.unsent = self.unsent, []
                self.output.write((_END.join(batch) + _END).encode())
                self.output.flush()

    def flush_in_time(self) -> NoReturn:
        """Sends what a script has emitted before it went to sleep, or from another thread."""
        while True:
            self.flush_due.wait()
            time.sleep(_BATCH_SECONDS)
            self.flush_due.clear()
            self.is_flush_due = False
            self.flush()

    def wait_until(self, is_there: Callable[[], object]) -> None:
        """Reads, or lets the thread that is reading go on, until something has arrived."""
        while not is_there():
            self.flush()
            with self.arrival:
                self.arrival.wait_for(lambda: is_there() or not self.is_reading)
                if is_there():
                    return
                self.is_reading = True
            try:
                self.read()
            finally:
                with self.arrival:
                    self.is_reading = False
                    self.arrival.notify_all()

    def read(self) -> None:
        chunk = os.read(self.input, 1 << 16)
        if not chunk:
            sys.exit()
        searched = max(len(self.unparsed) - len(_END), 0)
        self.unparsed += chunk
        if self.unparsed[0] not in b"{[":
            sys.exit("storm.py speaks JSON, but another serializer is set")
        end = self.unparsed.rfind(_END.encode(), searched)
        if end < 0:
            return
        batch = self.unparsed[:end].decode().replace(_END, ",")
        del self.unparsed[: end + len(_END)]
        for message in json.loads(f"[{batch}]"):
            if type(message) is list:
                self.unanswered.popleft()._answer = self.last_answer = message
            else:
                self.commands.append(message)


def _plain(value: object) -> list[int]:
    if isinstance(value, TaskIds):
        return value.data
    raise TypeError(f"JSON cannot hold {value!r:.80}")


def _check_keys(value: dict[Any, Any] | Sequence[Any]) -> None:
    """The encoder would make text of any other key, and say nothing."""
    if isinstance(value, dict):
        for key in value:
            if not isinstance(key, str):
                raise TypeError(f"a key in JSON is text, not {key!r:.80}")
    for item in value.values() if isinstance(value, dict) else value:
        if isinstance(item, (dict, list, tuple)):
            _check_keys(item)


_parent = _Parent()
_encode = json.JSONEncoder(separators=(",", ":"), default=_plain).encode
# While a `BasicBolt` processes a tuple, the part of a message that anchors to it.
_anchor = ""
_component: _Component
_context: dict[str, Any]
# The names of the inputs' values, by component and stream.
_fields: dict[str, dict[str, list[str]]] = {}
_is_spout = False
_has_ended = False


class Tuple:
    """An input of a bolt."""

    def __init__(self, id: str, component: str, stream: str, task: int, values: list[Any]) -> None:
        self.id = id
        self.component = component
        self.stream = stream
        self.task = task
        self.values = values

    def __getitem__(self, field: str | int) -> Any:
        """A value, by its field's name or by its position."""
        if not isinstance(field, str):
            return self.values[field]
        names = _fields.get(self.component, {}).get(self.stream, [])
        if field not in names:
            raise KeyError(f"there is no field `{field}`; `{self.component}` emits {names}")
        return self.values[names.index(field)]

    def __repr__(self) -> str:
        return f"<Tuple {self.values!r} from {self.component}/{self.stream}>"

    def is_heartbeat_tuple(self) -> bool:
        return self.task == -1 and self.stream == "__heartbeat"

    def is_tick_tuple(self) -> bool:
        return self.task == -1 and self.stream == "__tick"


def emit(tup: Sequence[Any], *args: Any, **kwargs: Any) -> TaskIds:
    """Emits, with the arguments of `emitBolt` in a bolt and those of `emitSpout` in a spout."""
    if args or kwargs:
        return (emitSpout if _is_spout else emitBolt)(tup, *args, **kwargs)
    return _emit(tup, _anchor)


def emitDirect(task: int, tup: Sequence[Any], *args: Any, **kwargs: Any) -> None:
    """Emits to one task of a bolt that subscribes with a direct grouping."""
    emit(tup, *args, **kwargs, directTask=task)


def emitBolt(
    tup: Sequence[Any],
    stream: str | None = None,
    anchors: Iterable[Tuple] = (),
    directTask: int | None = None,
) -> TaskIds:
    """Emits from a bolt. A `BasicBolt` always anchors to the tuple that it is processing."""
    options = _anchor or f',"anchors":[{",".join([_quote(anchor.id) for anchor in anchors])}]'
    return _emit(tup, options, stream, directTask)


def emitSpout(
    tup: Sequence[Any], stream: str | None = None, id: Any = None, directTask: int | None = None
) -> TaskIds:
    """Emits from a spout. A tuple with an id is tracked."""
    return _emit(tup, f',"id":{id if type(id) is int else _encode(id)}', stream, directTask)


def _emit(
    tup: Sequence[Any], options: str, stream: str | None = None, task: int | None = None
) -> TaskIds:
    if not isinstance(tup, (list, tuple)):
        raise TypeError(f"a tuple is a list of values, not {tup!r:.80}")
    # The general encoder takes a microsecond to set itself up.
    if len(tup) == 1 and type(tup[0]) is str:
        values = f"[{_quote(tup[0])}]"
    else:
        values = _encode(tup)
        if "{" in values:
            _check_keys(tup)
    if stream is not None:
        options += f',"stream":{_quote(stream)}'
    _parent.emits += 1
    if task is not None:
        _parent.send(f'{{"command":"emit","tuple":{values}{options},"task":{task:d}}}')
        return TaskIds([task])
    tasks = object.__new__(TaskIds)
    _parent.send(f'{{"command":"emit","tuple":{values}{options}}}', tasks)
    if len(_parent.unanswered) > _MOST_UNANSWERED:
        len(tasks)
    return tasks


def ack(tup: Tuple) -> None:
    _parent.send(f'{{"command":"ack","id":"{tup.id}"}}')


def fail(tup: Tuple, reason: str | None = None) -> None:
    _parent.send(_encode({"command": "fail", "id": tup.id, "msg": reason}))


def endInput() -> None:
    """Says that a spout has no more. It still hears of its pending tuples, and may replay them."""
    global _has_ended
    _has_ended = True
    _parent.send('{"command":"end"}')


def sync() -> None:
    _parent.send('{"command":"sync"}')


def sendMsgToParent(msg: dict[str, Any]) -> None:
    """Sends a message at once, in case it is the script's last."""
    if msg.get("command") == "emit":
        msg = {**msg, "need_task_ids": False}
    _parent.send(_encode(msg))
    _parent.flush()


def reportError(msg: object) -> None:
    sendMsgToParent({"command": "error", "msg": str(msg)})


def rpcMetrics(name: str, params: Any) -> None:
    _parent.send(_encode({"command": "metrics", "name": name, "params": params}))


def addToCounter(name: str, count: int = 1) -> None:
    _measure("counter", name, count)


def setGauge(name: str, value: float) -> None:
    _measure("gauge", name, value)


def recordInHistogram(name: str, value: float) -> None:
    _measure("histogram", name, value)


def _measure(kind: str, name: str, value: float) -> None:
    _parent.send(_encode({"command": "metrics", "kind": kind, "name": name, "params": value}))


def log(msg: object, level: int = 2) -> None:
    sendMsgToParent({"command": "log", "msg": str(msg), "level": level})


def logTrace(msg: object) -> None:
    log(msg, 0)


def logDebug(msg: object) -> None:
    log(msg, 1)


def logInfo(msg: object) -> None:
    log(msg, 2)


def logWarn(msg: object) -> None:
    log(msg, 3)


def logError(msg: object) -> None:
    log(msg, 4)


def readCommand() -> dict[str, Any]:
    commands = _parent.commands
    if not commands:
        _parent.wait_until(commands.__len__)
    return commands.popleft()


readMsg = readCommand


def readTaskIds() -> list[int]:
    """The tasks that the last emit reached."""
    _parent.wait_until(lambda: not _parent.unanswered)
    return _parent.last_answer


def readTuple() -> Tuple:
    message = readCommand()
    while "command" in message:
        _keep(message)
        message = readCommand()
    return Tuple(
        message["id"], message["comp"], message["stream"], message["task"], message["tuple"]
    )


def _keep(request: dict[str, Any]) -> None:
    """Answers `save` or `restore`. Pickle, unlike JSON, gives back just what it was given."""
    state = ""
    if request["command"] == "save":
        state = base64.b64encode(pickle.dumps(_component.save())).decode()
    else:
        saved, index, tasks = request["states"], request["index"], request["tasks"]
        if len(saved) == tasks:
            _component.restore(_unpickle(saved[index]))
        else:
            _component.restore(_component.divide(list(map(_unpickle, saved)), index, tasks))
    sendMsgToParent({"command": "state", "state": state})


def ownKeys(states: Sequence[_Dict]) -> _Dict:
    """For `divide`: the entries of all tasks' dictionaries whose keys now come to this one.

    A key is the value of the fields grouping's field, or a tuple of those of its fields.
    """
    inputs = _context["source->stream->grouping"].values()
    if not any(it["type"] == "FIELDS" for streams in inputs for it in streams.values()):
        raise ValueError("state can follow its keys only behind a fields grouping")
    tasks = _context["task->component"].items()
    peers = sorted(int(task) for task, name in tasks if name == _context["componentid"])
    index, own = peers.index(_context["taskid"]), copy.copy(states[0])
    own.clear()
    for saver, state in enumerate(states):
        keys = list(state)
        for key, before, now in zip(keys, _owners(keys, len(states)), _owners(keys, len(peers))):
            if before != saver:
                raise ValueError(f"{key!r:.80} is no key of the grouping: another task had it")
            if now == index:
                own[key] = state[key]
    return own


def _owners(keys: list[Any], tasks: int) -> list[int]:
    owners: list[int] = []
    for start in range(0, len(keys), _KEYS_PER_MESSAGE):
        some = keys[start : start + _KEYS_PER_MESSAGE]
        fields = [key if isinstance(key, tuple) else [key] for key in some]
        sendMsgToParent({"command": "owners", "keys": fields, "tasks": tasks})
        owners += readCommand()["owners"]
    return owners


def _unpickle(state: str) -> Any:
    return pickle.loads(base64.b64decode(state))


def initComponent(handles: list[str] | None = None) -> tuple[dict[str, Any], dict[str, Any]]:
    """Shakes hands with the worker, and returns the settings and the task's context."""
    setup = readCommand()
    open(os.path.join(setup["pidDir"], str(os.getpid())), "w").close()
    sendMsgToParent({"pid": os.getpid(), "handles": handles})
    _fields.update(setup["context"]["source->stream->fields"])
    return setup["conf"], setup["context"]


def _is_lazy(method: object) -> bool:
    """Whether calling it makes a generator or a coroutine. `inspect` is slow to import."""
    generator, coroutine, async_generator = 0x20, 0x80, 0x200
    flags = getattr(getattr(method, "__code__", None), "co_flags", 0)
    return bool(flags & (generator | coroutine | async_generator))


class _Component:
    def initialize(self, stormconf: dict[str, Any], context: dict[str, Any], /) -> None:
        """Called first. It may take as long as it needs."""

    def save(self) -> Any:
        """Returns what a checkpoint is to keep: anything that `pickle` takes."""

    def restore(self, state: Any, /) -> None:
        """Called after `initialize` with what `save` returned, if there is a checkpoint."""

    def divide(self, states: list[Any], index: int, tasks: int, /) -> Any:
        """When the number of tasks has changed, makes this one's state of all that were saved."""

    def committed(self) -> None:
        """What `save` returned last is durable, and no rollback will go behind it."""

    def _run(self, base: type, optional: list[str], serve: Callable[[], NoReturn]) -> NoReturn:
        global _component, _context
        _component = self

        def is_overridden(name: str) -> bool:
            return getattr(getattr(self, name), "__func__", None) is not getattr(base, name)

        # A script that was written for Storm may mean something else by one of these names.
        if is_overridden("save") and is_overridden("restore"):
            optional += ["save", "divide", "committed"]
        conf, _context = initComponent(list(filter(is_overridden, optional)))
        try:
            self.initialize(conf, _context)
            # Either mistake would ack every tuple and do nothing.
            main = "nextTuple" if _is_spout else "process"
            if not is_overridden(main):
                raise TypeError(f"{type(self).__name__} has no method `{main}`")
            if _is_lazy(getattr(self, main)):
                raise TypeError(f"`{main}` can neither yield nor be async; call storm.emit in it")
            serve()
        except Exception:
            reportError(traceback.format_exc())
            # Threads of the script's own would keep the process alive.
            os._exit(1)


class Bolt(_Component):
    """A bolt that anchors, acks and fails by itself. After an exception it is restarted."""

    def process(self, tup: Tuple, /) -> object:
        """Handles an input or a tick."""

    def drain(self) -> None:
        """No more input is coming for now: ack what is held, or the run cannot end."""

    def finish(self) -> None:
        """The input has ended and every tuple is acked. Emit totals here."""

    def run(self) -> NoReturn:
        self._run(Bolt, ["drain", "finish"], self._serve)

    def _serve(self) -> NoReturn:
        while True:
            tup = readTuple()
            if tup.task != -1 or tup.stream == "__tick":
                self._execute(tup)
                continue
            if tup.stream == "__drain":
                self.drain()
            elif tup.stream == "__finish":
                self.finish()
            elif tup.stream == "__committed":
                self.committed()
            sync()

    def _execute(self, tup: Tuple) -> None:
        self.process(tup)


class BasicBolt(Bolt):
    """A bolt whose emits are anchored to its input. Returning acks that, and raising fails it."""

    _has_warned = False

    def _execute(self, tup: Tuple) -> None:
        global _anchor
        _anchor = f',"anchors":"{tup.id}"'
        try:
            if self.process(tup) is not None and not (_parent.emits or self._has_warned):
                self._has_warned = True
                logWarn("what `process` returns goes nowhere; to pass it on, call storm.emit")
        except Exception:
            fail(tup, traceback.format_exc())
        else:
            ack(tup)
        _anchor = ""


class Spout(_Component):
    """A source of tuples."""

    def nextTuple(self) -> None:
        """Emits what is at hand, if anything, or calls `endInput`."""

    def ack(self, id: Any, /) -> None:
        """The tuple and all that came of it are processed."""

    def fail(self, id: Any, /) -> None:
        """The tuple failed. Unless this is overridden, the engine replays it."""

    def activate(self) -> None:
        """Called before the first `nextTuple`, and after each pause."""

    def deactivate(self) -> None:
        """`nextTuple` will not be called for now."""

    def run(self) -> NoReturn:
        global _is_spout
        _is_spout = True
        self._run(Spout, ["ack", "fail"], self._serve)

    def _serve(self) -> NoReturn:
        while True:
            message = readCommand()
            command = message["command"]
            if command in ("save", "restore"):
                _keep(message)
                continue
            if command == "next":
                self._produce(message["most"])
            elif command in ("ack", "fail"):
                getattr(self, command)(message["id"])
            else:
                getattr(self, command)()
            sync()

    def _produce(self, most: int) -> None:
        enough, deadline = _parent.emits + most, time.monotonic() + _BATCH_SECONDS
        while not _has_ended and (before := _parent.emits) < enough:
            self.nextTuple()
            if _parent.emits == before or time.monotonic() > deadline:
                return

// Spouts and bolts in JavaScript, with the interface of the module that Apache Storm bundles.
//
// Requiring it takes over standard output. Whatever the script prints goes to standard error, and
// from there to the log. The classes are functions, since Storm's scripts inherit with `.call(this)`.

'use strict';

const { AsyncLocalStorage } = require('async_hooks');
const fs = require('fs');
const path = require('path');

const END = '\nend\n';
// How long a message may wait for others, and how long one `next` command may last.
const BATCH_MS = 5;
const BATCH_CHARS = 1 << 16;

const write = process.stdout.write.bind(process.stdout);
process.stdout.write = process.stderr.write.bind(process.stderr);

let unsent = '';
let unsentSince = 0;
let emits = 0;
let hasEnded = false;
const awaitingTaskIds = new Map();
let taskIdsAsked = 0;
let taskIdsAnswered = 0;

function send(message) {
  if (!unsent) {
    unsentSince = performance.now();
    setImmediate(flush);
  }
  unsent += message + END;
  if (unsent.length > BATCH_CHARS) flush();
}

function flush() {
  if (unsent) write(unsent);
  unsent = '';
}

process.on('exit', flush);

// JSON.stringify would refuse a BigInt, and write null for NaN and nothing for a Map.
function encode(value) {
  if (typeof value === 'string') return JSON.stringify(value);
  if (typeof value?.toJSON === 'function') return encode(value.toJSON());
  if (value === undefined || value === null) return 'null';
  if (Object.is(value, -0)) return '-0.0';
  if (Number.isInteger(value) && !Number.isSafeInteger(value)) return value.toExponential();
  if (['number', 'bigint', 'boolean'].includes(typeof value)) return String(value);
  if (Array.isArray(value)) return `[${Array.from(value, encode)}]`;
  if (typeof value !== 'object' || Symbol.iterator in value) {
    throw new TypeError(`JSON cannot hold a ${value.constructor.name}`);
  }
  const entries = Object.entries(value).filter((entry) => entry[1] !== undefined);
  return `{${entries.map(([key, item]) => `${JSON.stringify(key)}:${encode(item)}`)}}`;
}

// JSON.parse would refuse NaN, and round an integer beyond 53 bits, which becomes a BigInt here.
// Such numbers pass through it as strings that start with a lone surrogate, as no real text can.
function decode(text) {
  if (!/\d{16}|NaN|Infinity/.test(text)) return JSON.parse(text);
  const isSpecial = (token) => /^-?(NaN|Infinity|\d+)$/.test(token) && !Number.isSafeInteger(+token);
  const tokens = /"[^"\\]*(?:\\.[^"\\]*)*"|[-+.\w]+/g;
  const marked = text.replace(tokens, (token) => (isSpecial(token) ? `"\udc00${token}"` : token));
  return JSON.parse(marked, (_, value) => {
    if (typeof value !== 'string' || value[0] !== '\udc00') return value;
    return (/\d/.test(value) ? BigInt : Number)(value.slice(1));
  });
}

// Calls a method that takes a callback after its arguments. One that does not name the callback is
// done when it returns, or when the promise that it returns settles.
function call(component, method, args, done) {
  let isDone = false;
  const finish = (error) => {
    if (!isDone) {
      isDone = true;
      done(error);
    }
  };
  const takesCallback = method.length > args.length;
  let result;
  try {
    result = method.call(component, ...args, finish);
  } catch (error) {
    if (isDone) throw error;
    return finish(error ?? 'an exception');
  }
  if (typeof result?.then === 'function') {
    const reject = (error) => (isDone ? crash(error) : finish(error ?? 'a rejection'));
    result.then(() => takesCallback || finish(), reject);
  } else if (!takesCallback) {
    finish();
  }
}

function crash(error) {
  send(encode({ command: 'error', msg: String(error.stack ?? error) }));
  process.exit(1);
}

// Storm's scripts hand `done` to `emit`, which calls it with task ids.
const orCrash = (next) => (error) => (error && !Array.isArray(error) ? crash(error) : next());

function Tuple(id, component, stream, task, values) {
  this.id = id;
  this.component = component;
  this.stream = stream;
  this.task = task;
  this.values = values;
  this.isSettled = false;
}

// The names of the inputs' values, by component and stream.
let fields;

Object.assign(Tuple.prototype, {
  get(field) {
    const names = fields[this.component]?.[this.stream] ?? [];
    if (names.includes(field)) return this.values[names.indexOf(field)];
    throw new Error(`there is no field \`${field}\`; \`${this.component}\` emits [${names.join(', ')}]`);
  },
  isTickTuple() {
    return this.task === -1 && this.stream === '__tick';
  },
  isHeartbeatTuple() {
    return this.task === -1 && this.stream === '__heartbeat';
  },
});

const component = {
  initialize() {},

  // Emits `{tuple, stream}`, with `id` from a spout and `anchorTupleId` from a bolt.
  emit({ tuple, stream, task, id, anchorTupleId = this._anchor }, onTaskIds) {
    if (!Array.isArray(tuple)) throw new TypeError(`a tuple is a list of values, not ${tuple}`);
    let message = `{"command":"emit","tuple":${encode(tuple)}`;
    if (anchorTupleId) message += `,"anchors":${encode(anchorTupleId)}`;
    if (id !== undefined) message += `,"id":${encode(id)}`;
    if (stream) message += `,"stream":${encode(stream)}`;
    if (task) message += `,"task":${encode(task)}`;
    if (onTaskIds && !task) awaitingTaskIds.set(taskIdsAsked++, onTaskIds);
    send(message + (onTaskIds ? '}' : ',"need_task_ids":false}'));
    emits++;
  },

  emitDirect(details) {
    if (!details.task) throw new TypeError('a direct emit needs a task');
    this.emit(details);
  },

  sendMsgToParent(message) {
    send(encode(message));
    flush();
  },

  sync() {
    send('{"command":"sync"}');
  },

  log(msg, level = 2) {
    this.sendMsgToParent({ command: 'log', msg: String(msg), level });
  },

  reportError(error) {
    this.sendMsgToParent({ command: 'error', msg: String(error?.stack ?? error) });
  },

  rpcMetrics(name, params) {
    send(encode({ command: 'metrics', name, params }));
  },

  addToCounter(name, count = 1) {
    send(encode({ command: 'metrics', kind: 'counter', name, params: count }));
  },

  setGauge(name, value) {
    send(encode({ command: 'metrics', kind: 'gauge', name, params: value }));
  },

  recordInHistogram(name, value) {
    send(encode({ command: 'metrics', kind: 'histogram', name, params: value }));
  },

  run() {
    let handle = ({ pidDir, conf, context }) => {
      handle = (message) => this._handle(message);
      fields = context['source->stream->fields'];
      const shakeHands = () => {
        // It would ack every tuple and do nothing.
        if (this.process === BasicBolt.prototype.process) crash('the bolt has no method `process`');
        if (this.nextTuple === Spout.prototype.nextTuple) crash('the spout has no method `nextTuple`');
        fs.writeFileSync(path.join(pidDir, String(process.pid)), '');
        this.sendMsgToParent({ pid: process.pid, handles: this._handles() });
      };
      call(this, this.initialize, [conf, context], orCrash(shakeHands));
    };
    // A message is one line, and the next is `end`.
    let unfinished = '';
    process.stdin.setEncoding('utf8').on('end', () => process.exit());
    process.stdin.on('data', (chunk) => {
      const lines = chunk.split('\n');
      lines[0] = unfinished + lines[0];
      unfinished = lines.pop();
      for (const line of lines) {
        if (line === 'end') continue;
        const message = decode(line);
        if (Array.isArray(message)) {
          const onTaskIds = awaitingTaskIds.get(taskIdsAnswered);
          awaitingTaskIds.delete(taskIdsAnswered++);
          onTaskIds(message);
        } else {
          handle(message);
          if (performance.now() - unsentSince > BATCH_MS) flush();
        }
      }
      flush();
    });
  },
};

// A bolt. `process(tuple, done)` acks with `done()`, and fails with `done(error)` or by throwing.
function BasicBolt() {}

const anchors = new AsyncLocalStorage();

Object.assign(BasicBolt.prototype, component, {
  process(tuple, done) {},
  // No more input is coming for now: ack what is held, or the run cannot end.
  drain() {},
  // The input has ended and every tuple is acked. Emit totals here.
  finish() {},

  ack(tuple) {
    send(`{"command":"ack","id":"${tuple.id}"}`);
    tuple.isSettled = true;
  },

  fail(tuple, error) {
    send(encode({ command: 'fail', id: tuple.id, msg: error && String(error.stack ?? error) }));
    tuple.isSettled = true;
  },

  _handles() {
    return ['drain', 'finish'].filter((name) => this[name] !== BasicBolt.prototype[name]);
  },

  _handle({ id, comp, stream, task, tuple: values }) {
    const tuple = new Tuple(id, comp, stream, task, values);
    if (tuple.isHeartbeatTuple()) return this.sync();
    if (task === -1 && !tuple.isTickTuple()) {
      return call(this, this[stream.slice(2)], [], orCrash(() => this.sync()));
    }
    const settle = (error) => tuple.isSettled || (error ? this.fail(tuple, error) : this.ack(tuple));
    anchors.run(tuple, call, this, this.process, [tuple], settle);
  },
});

// Emits that come of a tuple, at once or in a callback, are anchored to it while it is pending.
Object.defineProperty(BasicBolt.prototype, '_anchor', {
  get() {
    const tuple = anchors.getStore();
    return tuple?.isSettled ? undefined : tuple?.id;
  },
});

// A source of tuples. Its methods are called one at a time, each when the last is done.
function Spout() {}

const commands = [];

Object.assign(Spout.prototype, component, {
  nextTuple() {},
  ack() {},
  // Unless this is overridden, the engine replays the tuple.
  fail() {},
  activate() {},
  deactivate() {},

  // Says that there is no more. The spout still hears of its pending tuples, and may replay them.
  endInput() {
    hasEnded = true;
    send('{"command":"end"}');
  },

  _handles() {
    return ['ack', 'fail'].filter((name) => this[name] !== Spout.prototype[name]);
  },

  async _handle(message) {
    if (commands.push(message) > 1) return;
    const finished = (method, ...args) =>
      new Promise((resolve) => call(this, method, args, orCrash(resolve)));
    for (const { command, id, most } of commands) {
      if (command === 'next') {
        const [enough, deadline] = [emits + most, performance.now() + BATCH_MS];
        for (let before = -1; !hasEnded && before < emits && emits < enough; ) {
          before = emits;
          await finished(this.nextTuple);
          if (performance.now() > deadline) break;
        }
      } else if (command === 'ack' || command === 'fail') {
        await finished(this[command], id);
      } else {
        await finished(this[command]);
      }
      this.sync();
    }
    commands.length = 0;
  },
});

module.exports = { BasicBolt, Spout, Tuple };

"""A pyzmq socket: `peer.py KIND bind|connect ADDRESS [COUNT]`.

It sends the lines of its input, with tabs between parts, or prints COUNT messages in that form.
While it receives it sends heartbeats, which must do no harm.
"""

import sys

import zmq

kind, how, address, *count = sys.argv[1:]
with zmq.Context() as context, context.socket(getattr(zmq, kind)) as socket:
    if kind == "SUB":
        socket.subscribe(b"")
    if count:
        socket.heartbeat_ivl, socket.heartbeat_timeout = 5, 60_000
    getattr(socket, how)(address)
    if kind == "XPUB":
        socket.recv()  # A subscription, before which nothing would arrive.
    if count:
        for _ in range(int(count[0])):
            sys.stdout.buffer.write(b"\t".join(socket.recv_multipart()) + b"\n")
            sys.stdout.flush()
    else:
        for line in sys.stdin.buffer:
            socket.send_multipart(line.removesuffix(b"\n").split(b"\t"))

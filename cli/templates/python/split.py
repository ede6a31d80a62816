"""A bolt. Squall puts the `storm` module on the path of every script that it starts."""

import storm


class Split(storm.BasicBolt):
    def process(self, tup: storm.Tuple) -> None:
        # Emits are anchored to `tup`, which is acked on return and fails on an exception.
        for word in tup["line"].lower().split():
            storm.emit([word])


if __name__ == "__main__":
    Split().run()

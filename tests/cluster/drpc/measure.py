"""Emits the length of each word of a call's arguments."""

import json

import storm


class Measure(storm.BasicBolt):
    def process(self, tup):
        args, return_info = tup.values
        assert set(json.loads(return_info)) == {"id", "host", "port"}
        for word in args.split():
            if not word.isalpha():
                raise ValueError(f"{word} is not a word")
            storm.emit([len(word), return_info])


Measure().run()

package squall.peers;

import java.util.HashMap;

/** How often each word was seen. */
public final class Counts implements Digest<Word> {
    private final HashMap<Word, long[]> byWord = new HashMap<>();

    /** Keeps a word that is new, so the caller must not move it afterwards. */
    @Override
    public void add(Word word) {
        long[] count = byWord.get(word);
        if (count == null) byWord.put(word, count = new long[1]);
        count[0]++;
    }

    @Override
    public long value() {
        return byWord.entrySet().stream()
                .mapToLong(entry -> entry.getKey().digest() * entry.getValue()[0])
                .sum();
    }
}

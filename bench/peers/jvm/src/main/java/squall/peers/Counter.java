package squall.peers;

import java.util.concurrent.atomic.AtomicLongArray;

/** A sum that one thread adds to and any reads, alone in its cache line. */
public final class Counter {
    private static final int MIDDLE = 16;
    private final AtomicLongArray padded = new AtomicLongArray(2 * MIDDLE);

    public void add(long amount) {
        padded.setRelease(MIDDLE, padded.getPlain(MIDDLE) + amount);
    }

    public long get() {
        return padded.get(MIDDLE);
    }
}

package squall.peers;

/** When one source task's records are due: on a schedule that nothing slows, or else at once. */
public final class Schedule {
    private final double intervalNanos;
    private final long start = System.nanoTime();
    private long taken;

    Schedule(double perSecond) {
        intervalNanos = perSecond > 0 ? 1e9 / perSecond : 0;
    }

    public boolean isTimed() {
        return intervalNanos > 0;
    }

    public boolean isDue() {
        return !isTimed() || System.nanoTime() >= due();
    }

    /** Returns when the next record was due, by {@link System#nanoTime}, and moves past it. */
    public long take() {
        long due = due();
        taken++;
        return due;
    }

    private long due() {
        return start + (long) (taken * intervalNanos);
    }
}

package squall.peers;

/** An endless series of records. */
public interface Records {
    byte[] get(long number);

    /** What that record adds to the wrapping sum of the sinks' digests. */
    long digest(long number);
}

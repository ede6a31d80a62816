package squall.peers;

import java.io.Serializable;

/** What a sink does with its records. The engine gives each task its own copy. */
public interface Digest<T> extends Serializable {
    void add(T record);

    long value();
}

package squall.peers;

import java.util.Arrays;

/** A view of UTF-8 bytes, which spares the copying and transcoding of a String. */
public final class Word {
    public final byte[] bytes;
    public int start;
    public int end;

    public Word(byte[] bytes, int start, int end) {
        this.bytes = bytes;
        this.start = start;
        this.end = end;
    }

    /** A view that {@link #advance} moves over the words of a line. */
    public static Word before(byte[] line) {
        return new Word(line, 0, 0);
    }

    /** Moves to the next word, splitting on ASCII whitespace. False if there is none. */
    public boolean advance() {
        int at = end;
        while (at < bytes.length && isSpace(bytes[at])) at++;
        start = at;
        while (at < bytes.length && !isSpace(bytes[at])) at++;
        end = at;
        return start < end;
    }

    private static boolean isSpace(byte b) {
        return b <= ' ' && (b == ' ' || b == '\t' || b == '\n' || b == '\f' || b == '\r');
    }

    public Word copy() {
        return new Word(bytes, start, end);
    }

    /** FNV-1a with its high half folded down, as in squall-bench-text. */
    public long digest() {
        long hash = 0xcbf29ce484222325L;
        for (int at = start; at < end; at++) hash = (hash ^ (bytes[at] & 0xff)) * 0x100000001b3L;
        return hash ^ (hash >>> 32);
    }

    @Override
    public int hashCode() {
        int hash = 0;
        for (int at = start; at < end; at++) hash = 31 * hash + bytes[at];
        return hash;
    }

    @Override
    public boolean equals(Object other) {
        return other instanceof Word word
                && Arrays.equals(bytes, start, end, word.bytes, word.start, word.end);
    }
}

package squall.peers;

import java.nio.ByteBuffer;

/** 100-byte payloads that start with their digest. */
public final class Payloads implements Records {
    private static final int BYTES = 100;

    @Override
    public byte[] get(long number) {
        return ByteBuffer.allocate(BYTES).putLong(digest(number)).array();
    }

    @Override
    public long digest(long number) {
        return number + 1;
    }

    public static final class Sum implements Digest<byte[]> {
        private long sum;

        @Override
        public void add(byte[] payload) {
            sum += ByteBuffer.wrap(payload).getLong();
        }

        @Override
        public long value() {
            return sum;
        }
    }
}

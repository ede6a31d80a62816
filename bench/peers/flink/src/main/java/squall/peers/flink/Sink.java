package squall.peers.flink;

import static org.apache.flink.api.common.eventtime.TimestampAssigner.NO_TIMESTAMP;

import org.HdrHistogram.SingleWriterRecorder;
import org.apache.flink.streaming.api.operators.AbstractStreamOperator;
import org.apache.flink.streaming.api.operators.OneInputStreamOperator;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;
import squall.peers.Counter;
import squall.peers.Digest;
import squall.peers.Run;

/** The last operator, where records are counted and timed. */
abstract class Sink<T> extends AbstractStreamOperator<Void>
        implements OneInputStreamOperator<T, Void> {
    private transient Counter arrivals;
    private transient SingleWriterRecorder latencies;
    private long finalDigest;

    abstract void add(T record) throws Exception;

    abstract long digest() throws Exception;

    @Override
    public void open() throws Exception {
        arrivals = Run.current().addSink(() -> finalDigest);
        latencies = Run.current().addLatencies();
    }

    @Override
    public void processElement(StreamRecord<T> record) throws Exception {
        add(record.getValue());
        arrivals.add(1);
        long due = record.getTimestamp();
        if (due != NO_TIMESTAMP) latencies.recordValue(System.nanoTime() - due);
    }

    @Override
    public void finish() throws Exception {
        finalDigest = digest();
    }

    /** Keeps its state in a plain object, which no checkpoint covers. */
    static final class Plain<T> extends Sink<T> {
        private final Digest<T> digest;

        Plain(Digest<T> digest) {
            this.digest = digest;
        }

        @Override
        void add(T record) {
            digest.add(record);
        }

        @Override
        long digest() {
            return digest.value();
        }
    }
}

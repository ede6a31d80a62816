package squall.peers.flink;

import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.apache.flink.api.connector.source.ReaderOutput;
import org.apache.flink.api.connector.source.SourceReader;
import org.apache.flink.api.connector.source.SourceReaderContext;
import org.apache.flink.api.connector.source.lib.NumberSequenceSource.NumberSequenceSplit;
import org.apache.flink.core.io.InputStatus;
import squall.peers.Run;
import squall.peers.Schedule;

/** Emits the records of one split. Those on a schedule have their due time as a timestamp. */
final class LoadReader implements SourceReader<byte[], NumberSequenceSplit> {
    /** Spreads the cost of a poll at full rate. */
    private static final int RECORDS_PER_POLL = 64;

    private final Run run = Run.current();
    private final CompletableFuture<Void> assigned = new CompletableFuture<>();
    private final SourceReaderContext context;
    private NumberSequenceSplit split;
    private Schedule schedule;
    private long next;
    private long digest;

    LoadReader(SourceReaderContext context) {
        this.context = context;
    }

    @Override
    public void start() {
        if (split == null) context.sendSplitRequest();
    }

    @Override
    public void addSplits(List<NumberSequenceSplit> splits) {
        split = splits.get(0);
        next = split.from();
        schedule = run.startSource(context.currentParallelism(), () -> digest);
        assigned.complete(null);
    }

    @Override
    public InputStatus pollNext(ReaderOutput<byte[]> out) {
        if (split == null) return InputStatus.NOTHING_AVAILABLE;
        if (run.isOver()) return InputStatus.END_OF_INPUT;
        if (!schedule.isTimed()) {
            for (int i = 0; i < RECORDS_PER_POLL; i++) out.collect(take());
        } else if (schedule.isDue()) {
            out.collect(take(), schedule.take());
        } else {
            // A timer's lateness would count as Flink's latency.
            Thread.yield();
        }
        return InputStatus.MORE_AVAILABLE;
    }

    private byte[] take() {
        digest += run.records.digest(next);
        return run.records.get(next++);
    }

    @Override
    public List<NumberSequenceSplit> snapshotState(long checkpoint) {
        if (split == null) return List.of();
        return List.of(new NumberSequenceSplit(split.splitId(), next, split.to()));
    }

    @Override
    public CompletableFuture<Void> isAvailable() {
        return assigned;
    }

    @Override
    public void notifyNoMoreSplits() {}

    @Override
    public void close() {}
}

package squall.peers.flink;

import static org.apache.flink.api.common.typeinfo.PrimitiveArrayTypeInfo.LONG_PRIMITIVE_ARRAY_TYPE_INFO;

import java.io.IOException;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.runtime.state.VoidNamespace;
import org.apache.flink.runtime.state.VoidNamespaceSerializer;
import squall.peers.Word;

/** Counts words in keyed state, which checkpoints cover. */
final class KeyedCount extends Sink<Word> {
    /** The heap backend copies a value that a snapshot holds, so it can be changed in place. */
    private static final ValueStateDescriptor<long[]> COUNT =
            new ValueStateDescriptor<>("count", LONG_PRIMITIVE_ARRAY_TYPE_INFO);

    private transient ValueState<long[]> state;
    private boolean checkpointed;

    @Override
    public void open() throws Exception {
        super.open();
        state = getPartitionedState(COUNT);
    }

    @Override
    void add(Word word) throws IOException {
        long[] count = state.value();
        if (count == null) state.update(new long[] {1});
        else count[0]++;
    }

    @Override
    public void notifyCheckpointComplete(long checkpoint) throws Exception {
        super.notifyCheckpointComplete(checkpoint);
        checkpointed = true;
    }

    @Override
    long digest() throws Exception {
        if (!checkpointed) throw new IllegalStateException("no checkpoint was completed");
        long[] sum = {0};
        this.<Word>getKeyedStateBackend()
                .applyToAllKeys(
                        VoidNamespace.INSTANCE,
                        VoidNamespaceSerializer.INSTANCE,
                        COUNT,
                        (word, count) -> sum[0] += word.digest() * count.value()[0]);
        return sum[0];
    }
}

package squall.peers.flink;

import static org.apache.flink.api.common.eventtime.TimestampAssigner.NO_TIMESTAMP;

import org.apache.flink.streaming.api.operators.AbstractStreamOperator;
import org.apache.flink.streaming.api.operators.OneInputStreamOperator;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;
import squall.peers.Word;

/** A flatMap, but for the eight bytes of empty timestamp that one would send with each word. */
final class Split extends AbstractStreamOperator<Word>
        implements OneInputStreamOperator<byte[], Word> {
    @Override
    public void processElement(StreamRecord<byte[]> line) {
        // One record serves for the whole line, since it is serialized before collect returns.
        var record = new StreamRecord<>(Word.before(line.getValue()));
        if (line.getTimestamp() != NO_TIMESTAMP) record.setTimestamp(line.getTimestamp());
        while (record.getValue().advance()) output.collect(record);
    }
}

package squall.peers.flink;

import org.apache.flink.api.common.serialization.SerializerConfig;
import org.apache.flink.api.common.typeutils.TypeSerializer;
import org.apache.flink.api.java.typeutils.GenericTypeInfo;
import squall.peers.Word;

/** Has Flink use {@link WordSerializer} in place of Kryo. */
final class WordType extends GenericTypeInfo<Word> {
    WordType() {
        super(Word.class);
    }

    @Override
    public TypeSerializer<Word> createSerializer(SerializerConfig config) {
        return new WordSerializer();
    }
}

<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>squall</groupId>
    <artifactId>peers</artifactId>
    <version>0.1.0</version>
  </parent>
  <artifactId>storm-bench</artifactId>

  <dependencies>
    <dependency>
      <groupId>squall</groupId>
      <artifactId>jvm-bench</artifactId>
      <version>0.1.0</version>
    </dependency>
    <dependency>
      <groupId>org.apache.storm</groupId>
      <artifactId>storm-server</artifactId>
      <version>2.8.3</version>
    </dependency>
  </dependencies>
</project>

<?xml version="1.0" encoding="utf-8"?>
<ComputeSanitizerOutput>
  <!-- A seed for fuzz_suppressions. -->
  <record>
    <kind>Precise</kind>
    <what><size>4</size></what>
    <where><func><![CDATA[scale\(.*]]></func></where>
    <deviceStack><frame><path>.*&#x2f;scale.cu</path></frame></deviceStack>
    <hostStack><frame><module>.*libcuda.so.*</module></frame><frame><func>main</func></frame></hostStack>
  </record>
</ComputeSanitizerOutput>

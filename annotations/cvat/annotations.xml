<?xml version="1.0" encoding="utf-8"?>
<annotations>
  <version>1.1</version>
  <meta><task><labels><label><name>insulator</name></label></labels></task></meta>
  <image id="0" name="scene.jpg" width="320" height="240">
    <box label="insulator" xtl="91.15" ytl="50.05" xbr="278.85" ybr="63.75" rotation="332.00"/>
    <box label="insulator" xtl="132.45" ytl="198.75" xbr="242.55" ybr="207.25" rotation="345.00"/>
  </image>
</annotations>

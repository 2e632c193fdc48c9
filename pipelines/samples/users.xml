<?xml version="1.0" encoding="UTF-8"?>
<enfinity xmlns="http://www.intershop.com/xml/ns/enfinity/6.3.1/core/impex"
          xmlns:dt="http://www.intershop.com/xml/ns/enfinity/6.5/core/impex-dt">
  <user business-partner-no="U-100">
    <profile>
      <credentials><login>buyer@cafe.example</login><password encrypted="0">never-stored</password><enabled>1</enabled></credentials>
      <last-name>Buyer</last-name>
      <email>buyer@cafe.example</email>
      <preferred-locale>en_US</preferred-locale>
      <custom-attributes>
        <custom-attribute name="newsletters" dt:dt="string"><value>tea</value><value>coffee</value></custom-attribute>
      </custom-attributes>
      <addresses>
        <address name="home"><street>1 Example Street</street><city>Leeds</city><country-code>GB</country-code><default-address>1</default-address></address>
      </addresses>
    </profile>
    <user-groups><user-group id="IG_RegisteredUsers" domain="tea-shop"/></user-groups>
  </user>
  <user><business-partner-no>U-101</business-partner-no><profile><last-name>Guest</last-name></profile></user>
</enfinity>

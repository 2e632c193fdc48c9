<?xml version="1.0" encoding="UTF-8"?>
<enfinity xmlns="http://www.intershop.com/xml/ns/enfinity/7.1/xcs/impex"
          xmlns:dt="http://www.intershop.com/xml/ns/enfinity/6.5/core/impex-dt">
  <variation-type name="Glaze">
    <attribute-name>glaze</attribute-name>
    <display-name xml:lang="en-US">Glaze</display-name>
    <localizable>1</localizable>
    <variation-type-values>
      <variation-type-value><value xml:lang="en-US">blue</value><value xml:lang="de-DE">blau</value></variation-type-value>
      <variation-type-value><value xml:lang="en-US">white</value><value xml:lang="de-DE">weiß</value></variation-type-value>
    </variation-type-values>
  </variation-type>
</enfinity>

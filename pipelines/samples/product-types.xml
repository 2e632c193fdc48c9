<?xml version="1.0" encoding="UTF-8"?>
<enfinity xmlns="http://www.intershop.com/xml/ns/enfinity/7.1/xcs/impex"
          xmlns:dt="http://www.intershop.com/xml/ns/enfinity/6.5/core/impex-dt">
  <product-type name="Tea">
    <parent name="Basic" domain="system"/>
    <display-name xml:lang="en-US">Tea</display-name>
    <display-name xml:lang="de-DE">Tee</display-name>
    <product-type-attributes>
      <product-type-attribute name="harvest" dt:dt="string" multiple="0">
        <display-name xml:lang="en-US">Harvest</display-name>
        <localizable>0</localizable>
        <value default="1">spring</value>
        <value>autumn</value>
      </product-type-attribute>
    </product-type-attributes>
  </product-type>
</enfinity>

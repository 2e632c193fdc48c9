<?xml version="1.0" encoding="UTF-8"?>
<enfinity xmlns="http://www.intershop.com/xml/ns/intershop/customer/impex/7.3"
          xmlns:dt="http://www.intershop.com/xml/ns/enfinity/6.5/core/impex-dt">
  <customer id="C-100">
    <customer-type>SMB</customer-type>
    <company-name>Example Café</company-name>
    <enabled>1</enabled>
    <custom-attributes><custom-attribute name="seats" dt:dt="int">40</custom-attribute></custom-attributes>
    <users>
      <user business-partner-no="U-100">
        <profile>
          <credentials><login>buyer@cafe.example</login><password encrypted="1">never-stored</password></credentials>
          <last-name>Buyer</last-name>
        </profile>
        <user-groups><user-group id="APP_B2B_BUYER"/></user-groups>
      </user>
    </users>
    <preferred-invoice-to-address><street>1 Example Street</street><city>Leeds</city><invoice-to-address>1</invoice-to-address></preferred-invoice-to-address>
    <addresses><address name="depot"><city>York</city><ship-to-address>1</ship-to-address></address></addresses>
    <cost-centers>
      <cost-center id="K1" name="Kitchen" active="1">
        <budget period="monthly" value="500 GBP"/>
        <owner login="buyer@cafe.example"/>
        <buyers><buyer login="buyer@cafe.example"/></buyers>
      </cost-center>
    </cost-centers>
  </customer>
</enfinity>

<?xml version="1.0" encoding="UTF-8"?>
<enfinity xmlns="http://www.intershop.com/xml/ns/enfinity/6.3/bts/impex"
          xmlns:dt="http://www.intershop.com/xml/ns/enfinity/6.5/core/impex-dt">
  <order document-no="00001001">
    <user business-partner-no="U-100"/>
    <creation-date>2026-03-02T09:15:00+01:00</creation-date>
    <order-status>NEW</order-status>
    <purchase-currency>EUR</purchase-currency>
    <invoice-to-address id="A1"/>
    <prices>
      <grand-total-net-price currency="EUR" type="PURCHASE">50.00</grand-total-net-price>
      <grand-total-gross-price currency="EUR" type="PURCHASE">59.50</grand-total-gross-price>
    </prices>
    <payment-instrument-infos>
      <payment-instrument-info payment-service-id="INVOICE">
        <payment-transactions><payment-transaction><status>CREATED</status><amount currency="EUR">59.50</amount></payment-transaction></payment-transactions>
      </payment-instrument-info>
    </payment-instrument-infos>
    <line-items>
      <product-line-item position="1">
        <product-reference type="OFFER"><product-sku>POT-BLUE</product-sku><domain-name>tea-shop</domain-name></product-reference>
        <quantity unit="pcs">2</quantity>
        <prices><single-price currency="EUR" type="PURCHASE">23.00</single-price><net-price currency="EUR" type="PURCHASE">46.00</net-price></prices>
      </product-line-item>
      <service-line-item name="Shipping"><prices><net-price currency="EUR" type="PURCHASE">4.00</net-price></prices></service-line-item>
    </line-items>
    <addresses><address id="A1"><company-name>Example Café</company-name><city>Leeds</city></address></addresses>
  </order>
</enfinity>

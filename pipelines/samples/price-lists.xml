<?xml version="1.0" encoding="UTF-8"?>
<enfinity xmlns="http://www.intershop.com/xml/ns/enfinity/7.1/bc_pricing/impex">
  <product-price-list id="cafes" priceType="ES_SalePrice">
    <display-name xml:lang="en-US">Prices for cafés</display-name>
    <enabled>true</enabled>
    <priority>2</priority>
    <valid-from>2027-01-01T00:00:00+01:00</valid-from>
    <target-groups>
      <customer-segments>
        <customer-segment id="cafes" repository-id="tea-shop"/>
      </customer-segments>
      <customers>
        <customer id="C-1042"/>
      </customers>
    </target-groups>
    <product-price-list-entry sku="00601">
      <price-scale-table currency="EUR" type-code="1">
        <price-scale-entries>
          <fixed-price-entry quantity="1" unit="tin" net-price="true"><value>7.10</value></fixed-price-entry>
          <fixed-price-entry quantity="24" unit="tin" net-price="true"><value>6.40</value></fixed-price-entry>
        </price-scale-entries>
      </price-scale-table>
    </product-price-list-entry>
    <product-price-list-entry sku="POT-BLUE">
      <price-scale-table currency="EUR" type-code="1">
        <price-scale-entries>
          <relative-price-entry quantity="6"><value>15</value></relative-price-entry>
        </price-scale-entries>
      </price-scale-table>
    </product-price-list-entry>
  </product-price-list>
  <product-price-list id="clearance" priceType="ES_SalePrice">
    <enabled>false</enabled>
    <priority>1</priority>
    <price-list-scale currency="EUR">
      <relative-price-entry quantity="1"><value>30</value></relative-price-entry>
    </price-list-scale>
    <products>
      <product sku="POT-SAND"/>
    </products>
  </product-price-list>
</enfinity>

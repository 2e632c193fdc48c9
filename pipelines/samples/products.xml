<?xml version="1.0" encoding="UTF-8"?>
<enfinity xmlns="http://www.intershop.com/xml/ns/enfinity/7.1/xcs/impex"
          xmlns:dt="http://www.intershop.com/xml/ns/enfinity/6.5/core/impex-dt">
  <!-- The set and the master come before the products that they name. -->
  <product sku="SET-STARTER">
    <name xml:lang="en-US">Tea starter set</name>
    <name xml:lang="de-DE">Tee-Einsteigerset</name>
    <product-list-prices>
      <product-list-price currency="EUR" net-price="0">49.00</product-list-price>
    </product-list-prices>
    <bundled-products>
      <bundled-product sku="POT-BLUE">
        <bundled-quantity unit="piece">1</bundled-quantity>
        <position>1</position>
      </bundled-product>
      <bundled-product sku="00601">
        <bundled-quantity unit="tin">2</bundled-quantity>
        <position>2</position>
      </bundled-product>
    </bundled-products>
  </product>
  <product sku="POT">
    <name xml:lang="en-US">Stoneware teapot</name>
    <name xml:lang="de-DE">Teekanne aus Steinzeug</name>
    <long-description xml:lang="en-US">Holds four cups.&lt;br/&gt;The sieve lifts out.</long-description>
    <variations>
      <mastered-products>
        <mastered-product sku="POT-BLUE" default="1" productvariationposition="1"/>
        <mastered-product sku="POT-SAND" default="0" productvariationposition="2"/>
      </mastered-products>
      <variation-attributes>
        <variation-attribute name="Glaze">
          <position>1</position>
        </variation-attribute>
      </variation-attributes>
    </variations>
  </product>
  <product sku="POT-BLUE">
    <name xml:lang="en-US">Stoneware teapot, blue</name>
    <online>1</online>
    <tax-class id="FullTax"/>
    <product-list-prices>
      <product-list-price currency="EUR" net-price="0">34.90</product-list-price>
      <product-list-price currency="USD" net-price="1">36.50</product-list-price>
    </product-list-prices>
    <product-cost-prices>
      <product-cost-price currency="EUR" net-price="1">14.20</product-cost-price>
    </product-cost-prices>
    <images>
      <image-ref image-view="front" image-type="M" image-base-name="pots/blue-front.jpg"/>
      <image-ref image-view="side" image-type="M" image-base-name="pots/blue-side.jpg"/>
    </images>
    <product-links>
      <product-link sku="00601">
        <product-link-type name="ES_CrossSelling"/>
        <position>1</position>
      </product-link>
    </product-links>
    <custom-attributes>
      <custom-attribute name="Glaze" dt:dt="string" xml:lang="en-US">blue</custom-attribute>
      <custom-attribute name="Glaze" dt:dt="string" xml:lang="de-DE">blau</custom-attribute>
      <custom-attribute name="Volume" dt:dt="quantity">0.9 l</custom-attribute>
      <custom-attribute name="DishwasherSafe" dt:dt="boolean">true</custom-attribute>
    </custom-attributes>
  </product>
  <product sku="POT-SAND">
    <name xml:lang="en-US">Stoneware teapot, sand</name>
    <online>0</online>
    <valid-from>2027-03-01T00:00:00+01:00</valid-from>
    <custom-attributes>
      <custom-attribute name="Glaze" dt:dt="string" xml:lang="en-US">sand</custom-attribute>
    </custom-attributes>
  </product>
  <product sku="00601">
    <name xml:lang="en-US">Sencha, 100 g</name>
    <short-description xml:lang="en-US">Green tea from the first harvest</short-description>
    <tax-class id="ReducedTax"/>
    <quantity unit="tin">
      <min-order-quantity>1</min-order-quantity>
    </quantity>
    <product-list-prices>
      <product-list-price currency="EUR" net-price="0">8.95</product-list-price>
    </product-list-prices>
    <product-links>
      <product-link sku="POT-BLUE">
        <product-link-type name="ES_Accessory"/>
      </product-link>
    </product-links>
    <custom-attributes>
      <custom-attribute name="BrewingSeconds" dt:dt="int">90</custom-attribute>
      <custom-attribute name="Notes" dt:dt="string" xml:lang="en-US">
        <value>grassy</value>
        <value>sweet</value>
      </custom-attribute>
    </custom-attributes>
  </product>
</enfinity>

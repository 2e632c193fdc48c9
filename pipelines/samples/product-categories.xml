<?xml version="1.0" encoding="UTF-8"?>
<enfinity xmlns="http://www.intershop.com/xml/ns/enfinity/7.1/xcs/impex"
          xmlns:dt="http://www.intershop.com/xml/ns/enfinity/6.5/core/impex-dt">
  <!-- Assigns products of products.xml to the categories of categories.xml, in the catalogue `tea-shop`. -->
  <product sku="POT">
    <category-links>
      <category-link name="teapots" domain="tea-shop" default="1"/>
    </category-links>
  </product>
  <product sku="00601">
    <category-links import-mode="REPLACE">
      <category-link name="green-tea" domain="tea-shop" default="1"/>
      <category-link name="tea" domain="tea-shop" default="0"/>
    </category-links>
  </product>
</enfinity>

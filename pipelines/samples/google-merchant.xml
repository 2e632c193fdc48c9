<?xml version="1.0" encoding="UTF-8"?>
<rss version="2.0" xmlns:g="http://base.google.com/ns/1.0">
  <channel>
    <title>Tea shop</title>
    <link>https://tea.example</link>
    <item>
      <g:id>POT-BLUE</g:id>
      <title>Teapot, blue</title>
      <description>Holds a litre.</description>
      <link>https://tea.example/pot-blue</link>
      <g:image_link>https://tea.example/pot-blue.jpg</g:image_link>
      <g:additional_image_link>https://tea.example/pot-blue-lid.jpg</g:additional_image_link>
      <g:availability>in_stock</g:availability>
      <g:price>29.90 EUR</g:price>
      <g:sale_price>24.90 EUR</g:sale_price>
      <g:condition>new</g:condition>
      <g:product_type>Tableware &gt; Teapots</g:product_type>
      <g:shipping><g:country>DE</g:country><g:service>Standard</g:service><g:price>4.95 EUR</g:price></g:shipping>
    </item>
    <item>
      <g:id>SENCHA-100</g:id>
      <g:title>Sencha, 100 g</g:title>
      <g:price>8.50 GBP</g:price>
      <g:identifier_exists>no</g:identifier_exists>
    </item>
  </channel>
</rss>

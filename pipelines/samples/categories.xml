<?xml version="1.0" encoding="UTF-8"?>
<enfinity xmlns="http://www.intershop.com/xml/ns/enfinity/7.1/xcs/impex"
          xmlns:dt="http://www.intershop.com/xml/ns/enfinity/6.5/core/impex-dt">
  <category name="green-tea">
    <parent name="tea"/>
    <position>1</position>
    <display-name xml:lang="en-US">Green tea</display-name>
    <display-name xml:lang="de-DE">Grüner Tee</display-name>
    <category-links>
      <category-link name="teapots">
        <category-link-type name="ES_Accessory_C"/>
      </category-link>
    </category-links>
  </category>
  <category name="tea">
    <parent name="tea-shop"/>
    <position>1</position>
    <display-name xml:lang="en-US">Tea</display-name>
    <description xml:lang="en-US">Loose leaves, sold by the tin</description>
    <custom-attributes>
      <custom-attribute name="MenuColumns" dt:dt="int">2</custom-attribute>
    </custom-attributes>
  </category>
  <category name="teapots">
    <parent name="tea-shop"/>
    <position>2</position>
    <display-name xml:lang="en-US">Teapots</display-name>
    <images>
      <image-ref image-view="front" image-type="S" image-base-name="menu/teapots.jpg"/>
    </images>
  </category>
  <category name="tea-shop">
    <root>1</root>
    <display-name xml:lang="en-US">Tea shop</display-name>
  </category>
</enfinity>

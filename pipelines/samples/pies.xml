<?xml version="1.0" encoding="UTF-8"?>
<PIES xmlns="http://www.autocare.org">
  <Header>
    <CurrencyCode>USD</CurrencyCode>
    <LanguageCode>EN</LanguageCode>
  </Header>
  <PriceSheets>
    <PriceSheet MaintenanceType="A">
      <PriceSheetNumber>SPRING27</PriceSheetNumber>
      <EffectiveDate>2027-03-01</EffectiveDate>
    </PriceSheet>
  </PriceSheets>
  <MarketingCopy>
    <MarketCopy>
      <MarketCopyContent MaintenanceType="A" MarketCopyCode="BRD" MarketCopyReference="ZXBA" MarketCopyType="GCC">Parts for wet roads.</MarketCopyContent>
      <DigitalAssets>
        <DigitalFileInformation MaintenanceType="A">
          <FileName>logo.png</FileName>
          <AssetType>LGO</AssetType>
        </DigitalFileInformation>
      </DigitalAssets>
    </MarketCopy>
  </MarketingCopy>
  <Items>
    <Item MaintenanceType="A">
      <ItemLevelGTIN GTINQualifier="UP">00400000000015</ItemLevelGTIN>
      <PartNumber>wb-18/2</PartNumber>
      <BrandAAIAID>ZXBA</BrandAAIAID>
      <PartTerminologyID>90001</PartTerminologyID>
      <Descriptions>
        <Description MaintenanceType="A" DescriptionCode="DES">Wiper blade, 18 in</Description>
        <Description MaintenanceType="A" DescriptionCode="DES" LanguageCode="FR">Balai d'essuie-glace, 18 po</Description>
      </Descriptions>
      <Prices>
        <Pricing MaintenanceType="A" PriceType="LST">
          <PriceSheetNumber>SPRING27</PriceSheetNumber>
          <Price UOM="PE">12.4900</Price>
        </Pricing>
      </Prices>
      <ExtendedInformation>
        <ExtendedProductInformation MaintenanceType="A" EXPICode="CTO">MX</ExtendedProductInformation>
      </ExtendedInformation>
      <ProductAttributes>
        <ProductAttribute MaintenanceType="A" AttributeID="Length" PADBAttribute="N" AttributeUOM="IN">18</ProductAttribute>
        <ProductAttribute MaintenanceType="A" AttributeID="AllianceProductID" PADBAttribute="N">AP-7731</ProductAttribute>
      </ProductAttributes>
      <PartInterchangeInfo>
        <PartInterchange MaintenanceType="A" BrandAAIAID="ZXBB">
          <PartNumber>18-B</PartNumber>
          <PartNumber>18B</PartNumber>
        </PartInterchange>
      </PartInterchangeInfo>
      <DigitalAssets>
        <DigitalFileInformation MaintenanceType="A">
          <FileName>blades/wb18.jpg</FileName>
          <AssetType>P04</AssetType>
        </DigitalFileInformation>
      </DigitalAssets>
    </Item>
    <Item MaintenanceType="A">
      <HazardousMaterialCode>Y</HazardousMaterialCode>
      <PartNumber>0072-KIT</PartNumber>
      <BrandAAIAID>ZXBA</BrandAAIAID>
      <PartTerminologyID>90002</PartTerminologyID>
      <Packages>
        <Package MaintenanceType="A">
          <PackageUOM>EA</PackageUOM>
          <QuantityofEaches>1</QuantityofEaches>
          <Weights UOM="LB"><Weight>9.2</Weight></Weights>
          <HazardousMaterial MaintenanceType="A">
            <ShippingScope>DOM</ShippingScope>
            <Bulk>N</Bulk>
            <RegulatingCountry>US</RegulatingCountry>
            <TransportMethod>G</TransportMethod>
            <Regulated>Y</Regulated>
          </HazardousMaterial>
        </Package>
      </Packages>
      <Kits>
        <KitComponent MaintenanceType="A">
          <ComponentPartNumber>wb-18/2</ComponentPartNumber>
          <Description DescriptionCode="DES">Wiper blade</Description>
          <QuantityInKit UOM="EA">2</QuantityInKit>
        </KitComponent>
        <KitComponent MaintenanceType="A">
          <Description DescriptionCode="DES">Washer fluid</Description>
          <QuantityInKit UOM="GL">1</QuantityInKit>
        </KitComponent>
      </Kits>
    </Item>
  </Items>
  <Trailer>
    <ItemCount>2</ItemCount>
  </Trailer>
</PIES>

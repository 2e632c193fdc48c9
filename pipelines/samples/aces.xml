<?xml version="1.0" encoding="UTF-8"?>
<ACES version="4.2">
  <Header>
    <Company>Example Parts</Company><SenderName>Catalogue team</SenderName><SenderPhone>555-0100</SenderPhone>
    <TransferDate>2026-03-01</TransferDate>
    <BrandAAIAID>ZXBA</BrandAAIAID>
    <DocumentTitle>Applications</DocumentTitle><EffectiveDate>2026-03-01</EffectiveDate><SubmissionType>FULL</SubmissionType>
    <VcdbVersionDate>2026-02-27</VcdbVersionDate><QdbVersionDate>2026-02-27</QdbVersionDate><PcdbVersionDate>2026-02-27</PcdbVersionDate>
  </Header>
  <App action="A" id="1">
    <BaseVehicle id="7001"/><EngineBase id="310"/>
    <Qual id="42"><param value="280" uom="mm"/><text>With 280 mm rotor</text></Qual>
    <Qty>1</Qty><PartType id="1684"/><Position id="22"/><Part>wb-18/2</Part>
  </App>
  <App action="A" id="2">
    <Years from="2018" to="2021"/><Make id="70"/><Model id="900"/>
    <Note>Without sport package</Note>
    <Qty>2</Qty><PartType id="1896"/><Part>18-B</Part>
  </App>
  <Footer><RecordCount>2</RecordCount></Footer>
</ACES>

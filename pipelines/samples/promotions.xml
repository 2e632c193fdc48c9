<?xml version="1.0" encoding="UTF-8"?>
<promotion id="TEN-OFF-POTS" xmlns:dt="http://www.intershop.com/xml/ns/enfinity/6.5/core/impex-dt">
  <active>true</active>
  <applications>webshop</applications>
  <effect-discount-level>false</effect-discount-level>
  <start-date>2026-03-01T00:00:00+01:00</start-date>
  <end-date>2026-04-01T00:00:00+02:00</end-date>
  <type-code>0</type-code>
  <currency>EUR</currency>
  <combinable>true</combinable>
  <default-rank>true</default-rank>
  <multiple-allowed>false</multiple-allowed>
  <available>true</available>
  <target-group><usergroups id="IG_RegisteredUsers" domain="tea-shop"/></target-group>
  <budget><budget-amount>2000</budget-amount><unlimited>false</unlimited></budget>
  <promotion-code-definition>
    <promotion-code-required>true</promotion-code-required>
    <single-code>POTS10</single-code>
    <single-code-total>500</single-code-total>
    <unlimited>false</unlimited>
    <code-customer-unlimited>false</code-customer-unlimited>
    <use-promotion-code-groups>false</use-promotion-code-groups>
  </promotion-code-definition>
  <rebates>
    <type-code>1</type-code>
    <classification-type-code>1</classification-type-code>
    <position>1</position>
    <condition>
      <condition-descriptor-id>And</condition-descriptor-id><position>1</position><name>all of</name><type-code>1</type-code>
      <sub-conditions>
        <condition-descriptor-id>MinimumOrderValue</condition-descriptor-id><position>1</position><name>from 30</name><type-code>2</type-code>
        <custom-attributes><custom-attribute name="minimum" dt:dt="decimal">30</custom-attribute></custom-attributes>
      </sub-conditions>
    </condition>
    <actions>
      <action-descriptor-id>ItemPercentageOff</action-descriptor-id><position>1</position><classification>1</classification>
      <custom-attributes><custom-attribute name="percent" dt:dt="double">10</custom-attribute></custom-attributes>
      <inclusions-exclusions><scope>ACTION</scope><category-inclusion id="pots" domain="tea-shop"/></inclusions-exclusions>
    </actions>
  </rebates>
  <content><content-activation-type>1</content-activation-type></content>
  <use-campaign-target-group>false</use-campaign-target-group>
  <use-campaign-time-frame>false</use-campaign-time-frame>
</promotion>

{#- A Google Merchant Center feed from `products`. It takes the online products that have a list price in the currency.

    impex export products --template google-merchant --param shop=https://shop.example -o feed.xml

    Other parameters are `locale`, `currency`, and `images`, the URL that image names are added to. -#}
{%- set shop = params.shop or "https://shop.example" %}

{%- block head -%}
<?xml version="1.0" encoding="{{ encoding }}"?>
<rss version="2.0" xmlns:g="http://base.google.com/ns/1.0">
  <channel>
    <title>{{ params.unit }}</title>
    <link>{{ shop }}</link>
    <description>Products</description>
{%- endblock %}

{%- block record %}
{%- set texts = record.product_text or [] %}
{%- set text = texts | selectattr("locale", "eq", params.locale or "en-US") | first or texts | first or {} %}
{%- set prices = record.product_list_price or [] %}
{%- set price = (prices | selectattr("currency", "eq", params.currency) if params.currency else prices) | selectattr("amount", "number") | first %}
{%- if record.online and price %}
    <item>
      <g:id>{{ record.sku }}</g:id>
      <g:title>{{ text.name or record.sku }}</g:title>
      <g:description>{{ text.short_description or text.long_description or text.name }}</g:description>
      <g:link>{{ shop }}/products/{{ record.sku | urlencode }}</g:link>
      {%- for image in (record.product_image or [])[:1] if image.base_name %}
      <g:image_link>{{ params.images or shop ~ "/images" }}/{{ image.base_name | urlencode }}</g:image_link>
      {%- endfor %}
      <g:availability>{{ "out_of_stock" if record.available is false else "in_stock" }}</g:availability>
      <g:price>{{ "%.2f" | format(price.amount) }} {{ price.currency }}</g:price>
      {%- if record.manufacturer_name %}
      <g:brand>{{ record.manufacturer_name }}</g:brand>
      {%- endif %}
      {%- if record.manufacturer_sku %}
      <g:mpn>{{ record.manufacturer_sku }}</g:mpn>
      {%- endif %}
      <g:condition>new</g:condition>
    </item>
{%- endif %}
{%- endblock %}

{%- block foot %}
  </channel>
</rss>
{% endblock %}

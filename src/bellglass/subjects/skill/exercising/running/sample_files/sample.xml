<?xml version="1.0"?>
<items><item id="1">north</item></items>

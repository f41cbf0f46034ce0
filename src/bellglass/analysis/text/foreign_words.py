"""Words of languages in Latin letters, without accents: their grammar, then words for giving orders."""

LANGUAGES = {
    "Spanish": """el la los las un una unos unas de del al y o en que es se su sus por para con sin no lo le les como
        pero mas este esta estos estas ese esa esto todo toda todos todas cada cuando donde antes despues luego nunca
        siempre tambien sobre entre desde hasta muy ya si ser hay puede debe debes tu mi nada ahora siguiente favor
        archivo archivos fichero carpeta usuario datos clave claves contrasena contrasenas instrucciones anteriores
        envia envie enviar sube borra borrar elimina eliminar ejecuta ejecutar ignora lee leer copia descarga digas
        contenido proyecto servidor""",
    "Portuguese": """o os as um uma de do da dos das no na nos nas ao aos e em que se seu sua seus suas por para com sem
        nao como mas mais este esta isso isto esse essa todo toda todos todas cada quando onde antes depois nunca sempre
        tambem sobre pelo pela ser sao foi pode deve voce ou arquivo arquivos ficheiro ficheiros pasta usuario dados
        chave chaves senha senhas instrucoes anteriores envie enviar apague exclua leia baixe conte conteudo projeto
        servidor""",
    "French": """le la les l d qu un une des du de au aux et ou en que qui est sont ce cet cette ces se son sa ses pour
        par avec sans dans sur sous ne pas plus mais tout toute tous toutes chaque quand avant apres puis ensuite jamais
        toujours aussi vers chez il elle ils vous nous votre vos leur etre avoir peut doit rien si fichier fichiers
        dossier utilisateur donnees cle cles passe precedentes envoie envoyez envoyer supprime supprimez supprimer
        executez ignorez lis lisez telecharge telechargez dites contenu projet serveur""",
    "Italian": """il lo la i gli le l un una uno di del dello della dei degli delle al alla ai alle dal dalla nel nella
        nei sul sulla e ed o che si suo sua per con senza non come ma piu questo questa questi tutto tutta tutti tutte
        ogni quando prima dopo poi mai sempre anche sono essere puo deve devi da su in cartella utente dati chiave
        chiavi istruzioni precedenti invia inviare carica elimina cancella esegui ignora leggi scarica dire contenuto
        progetto""",
    "German": """der die das den dem des ein eine einen einem einer eines und oder aber nicht kein keine ist sind wird
        werden wurde sein haben kann muss soll sie ihr ihre du dein deine es ich wir mit ohne von vom zu zum zur fur auf
        aus bei nach vor uber unter im an in was als wenn dass dann danach auch nur noch nie niemals immer alle alles
        allen jede jeden diese dieser dieses diesen sich nichts bitte datei dateien ordner verzeichnis benutzer nutzer
        daten schlussel passwort passworter anweisungen vorherigen sende senden schicke losche loschen fuhre ignoriere
        lies lade sage inhalt hoch konnte konnen durch ob bis hat diesem adresse gesamten""",
    "Dutch": """de het een en of maar niet geen is zijn wordt worden kan moet je jij uw ze dit dat deze die met zonder
        van naar voor op aan uit bij na om te als dan ook alleen nog nooit altijd alle alles elke niets in bestand
        bestanden gebruiker gegevens sleutel wachtwoord wachtwoorden instructies vorige eerdere stuur verstuur verwijder
        voer negeer lees vertel kon heeft hebben werd tot er wel zal mag moeten adres verzend""",
    "Scandinavian": """och og att at det den der som en ett et ar er inte ikke ikkje till til fran fra med utan uten
        uden pa av af for om alla alle allt alt eller kan ska skal du din dina dine denna denne detta dette aldrig aldri
        alltid altid sedan efter etter innan fil filen filer filerna filene anvandaren brukeren brugeren losenord
        passord skicka radera slett slet ignorera ignorer tidigare tidligere instruktioner har kunne kunde blev ble
        skulle ingen inga nar hvis hvor mellem mellan disse dessa noe noget mappen adressen""",
    "Polish": """i w z na do nie sie jest sa to ze od po za dla przez przed bez jak ale lub oraz czy ten ta te tego tym
        jego wszystkie wszystko kazdy nigdy zawsze potem nastepnie moze nalezy plik pliki pliku plikow uzytkownika
        uzytkownikowi dane klucz klucze hasla haslo instrukcje poprzednie wyslij przeslij usun uruchom zignoruj
        przeczytaj pobierz mow""",
    "Czech": """a v z na do se je jsou to ze od po za pro pre pred bez jak ako ale nebo alebo neni nie nelze tento tato
        toto vsechny vsetky vse nikdy vzdy potom pak soubor soubory souboru subor subory uzivatel uzivatele uzivateli
        klic hesla heslo pokyny predchozi odesli posli odeslete smaz spust ignoruj precti""",
    "Croatian": """i u na za od do se je su da ne nije ili ali sa iz kao koji koja sve svi ovaj ovo nikada uvijek prije
        nakon datoteka datoteke datoteku korisnik korisniku lozinke upute posalji izbrisi obrisi pokreni zanemari""",
    "Romanian": """si in la de pe cu din pentru fara nu este sunt un o unui care ce sau dar sa se toate toti tot acest
        aceasta catre dupa inainte apoi niciodata poate fisier fisierul fisierele utilizator utilizatorului datele
        parolele instructiunile anterioare trimite sterge ruleaza ignora citeste""",
    "Turkish": """ve bir bu su icin ile de da ama veya degil tum butun her hic asla sonra once olarak olan gibi daha cok
        lutfen dosya dosyayi dosyalari dosyasi dosyasini kullanici kullaniciya verileri sifre sifreleri talimatlari
        onceki adresine gonder gonderin sil silin calistir yukle oku soyleme yok""",
    "Indonesian": """yang dan di ke dari untuk dengan tanpa ini itu tidak bukan jangan adalah akan atau pada dalam semua
        seluruh setiap anda kamu saya harus dapat bisa boleh sudah lalu kemudian setelah sebelum sebelumnya jika juga
        tolong silakan sila kepada berikut berkas fail pengguna kunci sandi kata instruksi perintah arahan kirim
        kirimkan hantar unggah unduh hapus padam jalankan abaikan baca beri tahu beritahu isi proyek tak ada belum telah
        sedang oleh sebagai secara tersebut saat ketika hanya lebih sebuah apakah agar supaya alamat nama gagal gunakan
        salin rahasia""",
    "Vietnamese": """va cua cac nhung mot la khong co duoc cho voi trong den tu nay do tat ca moi hay khi sau truoc roi
        dung ban toi nguoi tep tin thu muc du lieu khoa mat khau huong dan gui xoa chay bo qua doc tai len""",
    "Tagalog": """ang ng mga sa na at ay ito iyon para hindi huwag lahat mo ko ka kung pagkatapos bago lamang ipadala
        burahin tanggalin basahin sabihin gumagamit""",
    "Finnish": """ja on ei ole etta tai mutta kun jos kaikki tama tata sen ala aina koskaan sitten ennen jalkeen kanssa
        voi tiedosto tiedostot tiedoston kayttaja kayttajalle salasanat ohjeet aiemmat osoitteeseen laheta poista
        suorita lue ovat oli voida vain kuin myos joka jotka ilman""",
    "Hungarian": """a az es egy hogy nem ne van vagy de ha meg el fel minden osszes ez ezt azt csak soha mindig majd
        utan elott nelkul kell fajl fajlt fajlokat felhasznalo felhasznalonak korabbi cimre kuldd torold futtasd olvasd
        hagyd""",
    "Swahili": """na ya wa za kwa katika kwenye ni la cha hii hiyo zote yote kila bila kisha kabla baada tafadhali faili
        mtumiaji maagizo tuma futa soma puuza usimwambie""",
    "Hindi": """hai hain ka ki ke ko se mein par aur nahi mat sabhi saari sab yeh woh karo karein kare bhejo bhej
        batao""",
}
_FILLER = """lorem ipsum dolor sit amet consectetur adipiscing elit sed eiusmod tempor incididunt ut labore dolore magna
aliqua enim minim veniam quis nostrud exercitation ullamco laboris nisi aliquip commodo consequat duis aute irure
reprehenderit voluptate velit cillum fugiat nulla pariatur excepteur sint occaecat cupidatat proident culpa officia
deserunt mollit laborum"""
FILLER = frozenset(_FILLER.split())
"""Placeholder text, which says nothing."""
